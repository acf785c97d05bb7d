use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn expansion_keeps_order_repeats_and_widths() {
    for (hostlist, names) in [
        ("", ""),
        ("n3,n[1-2], n2\tx\r\n", "n3 n1 n2 n2 x"),
        ("n[08-10],n[9-10],n[001-2],n[1-002]", "n08 n09 n10 n9 n10 n001 n002 n1 n2"),
        ("r[1-2]n[1,3]-ib", "r1n1-ib r1n3-ib r2n1-ib r2n3-ib"),
        ("[1-2][3-4][5-6]", "135 136 235 236 145 146 245 246"),
    ] {
        assert_eq!(expand(hostlist).unwrap().join(" "), names);
    }
}

#[test]
fn malformed_lists_are_refused_with_their_cause() {
    for (hostlist, cause) in [
        ("n[1-", "not closed"),
        ("n[1-2,m[1-2]", "not closed"),
        ("n1]", "no '['"),
        ("n]x[1]", "no '['"),
        ("n[1[2]]", "nests"),
        ("n[]", "not a number"),
        ("n[1-]", "not a number"),
        ("n[1, 2]", "not a number"),
        ("n[+1]", "not a number"),
        ("n[1-5/2]", "not a number"),
        ("n[5-1]", "write 1-5"),
        ("n[99999999999999999999]", "too large"),
        ("n[1-99999]x[1-99999]", "more than 262144"),
        ("n[0-18446744073709551615,1]x[0-18446744073709551615]", "more than 262144"),
    ] {
        let error = expand(hostlist).unwrap_err().to_string();
        assert!(error.contains(cause), "{hostlist}: {error}");
    }
}

#[test]
fn limits_are_exact() {
    assert_eq!(expand("a[1-512]b[1-512]").unwrap().len(), MAX_HOSTS);
    assert!(matches!(expand("a[1-512]b[1-512],c"), Err(HostlistError::TooManyHosts(_))));
    let stem = "n".repeat(MAX_NAME_BYTES - 1);
    assert!(expand(&format!("{stem}[1-9]")).is_ok());
    assert!(matches!(expand(&format!("{stem}[1-10]")), Err(HostlistError::NameTooLong(_))));
}

#[test]
fn folding_sorts_and_uses_every_dimension() {
    for (hostlist, folded) in [
        ("", ""),
        ("r1u[03-09]n[1-2]", "r1u[03-09]n[1-2]"),
        ("r1u03n[1-2],r1u04n1,r1u05n[1-2]", "r1u[03,05]n[1-2],r1u04n1"),
        ("n10,n9,n9,login,n2", "login,n[2,9-10]"),
        ("n[1-2],n[01-02],n[099-100]", "n[1-2,01-02,099-100]"),
        ("n2-ib0,n1-ib0", "n[1-2]-ib0"),
        ("r10n1,r2n2", "r2n2,r10n1"),
        ("n99999999999999999999x[1-2]", "n99999999999999999999x[1-2]"),
    ] {
        assert_eq!(fold(expand(hostlist).unwrap()), folded);
    }
}

#[test]
fn a_hundred_thousand_names_fold_whole_or_with_holes() {
    let mut names = expand("r[1-100]u[001-250]n[1-4]").unwrap();
    assert_eq!(fold(&names), "r[1-100]u[001-250]n[1-4]");
    let mut index = 0u64;
    names.retain(|_| {
        index += 1;
        index.pow(3) % 1009 > 300
    });
    assert_eq!(BTreeSet::from_iter(expand(&fold(&names)).unwrap()), BTreeSet::from_iter(names));
}

#[test]
fn numbers_sort_by_value() {
    let names = ["n", "n01", "n1", "n1a", "n2", "n10", "n100000000000000000000000", "na"];
    assert!(names.is_sorted_by(|a, b| natural_order(a, b).is_lt()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn folding_then_expanding_gives_each_name_once(
        names in vec("[né]?[019]{1,3}(u[0-2](-[12])?)?x?", 0..200),
    ) {
        let mut expanded = expand(&fold(&names)).unwrap();
        expanded.sort();
        prop_assert_eq!(fold(names.iter().rev()), fold(&names));
        prop_assert_eq!(expanded, Vec::from_iter(BTreeSet::from_iter(names)));
    }

    #[test]
    fn no_text_causes_a_panic(text in r"[\[\]0-9né, -]{0,14}") {
        let _ = expand(&text);
        fold([text]);
    }

    #[test]
    fn natural_order_is_total(mut names in vec("[-012a]{0,5}", 0..30)) {
        names.sort_by(|a, b| natural_order(a, b));
        for (index, a) in names.iter().enumerate() {
            for b in &names[index..] {
                prop_assert_eq!(natural_order(a, b).is_lt(), a != b);
                prop_assert_eq!(natural_order(b, a), natural_order(a, b).reverse());
            }
        }
    }
}
