//! The page, as a browser sees it.

use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use netcheck_report::json;
use netcheck_tests::lab::{CTL, ETH, IB, Lab, TOPOLOGY, netcheck_bin, wait_until};
use netcheck_tests::sim::{Cluster, Fault, Place, Trial, What, World};

/// Linux allows 15 bytes, with no slash, colon or space.
const HOSTILE: &str = "\"><script>&lt;";
const HOSTILE_AS_TEXT: &str = "\"&gt;&lt;script&gt;&amp;lt;";
/// What Chromium's console says of a request that the page's policy stops.
const REFUSAL: &str = "Content Security Policy";

/// Everyone is root in the lab, and as root Chromium starts only without its sandbox.
const BROWSE: &str = concat!(
    r#"
    browser=$(command -v chromium || command -v chromium-browser) "#,
    r#"|| { echo "no chromium on PATH" >&2; exit 1; }
    mkdir "$1" && TMPDIR=$1 exec timeout 120 "$browser" --headless --no-sandbox --disable-gpu \
        --disable-quic --no-first-run --disable-background-networking --disable-component-update \
        --disable-sync --user-data-dir="$1" --enable-logging=stderr --window-size=1100,800 \
        --blink-settings=preferredColorScheme="$2" --screenshot="$1/page.png" "#,
    r#"--dump-dom "file://$1.html"
"#
);
const DARK: &str = "0";
const LIGHT: &str = "1";

struct Rendered {
    dom: String,
    console: String,
    picture: Vec<u8>,
}

fn browse(lab: &Lab, name: &str, page: &str, scheme: &str) -> Rendered {
    let folder = format!("/run/lab/{name}");
    lab.write(&format!("{folder}.html"), page);
    let outcome = lab.run(CTL, &["sh", "-c", BROWSE, "sh", &folder, scheme]);
    outcome.exits(0);
    let picture = fs::read(lab.path(&format!("{folder}/page.png"))).expect("a screenshot");
    Rendered { dom: outcome.stdout, console: outcome.stderr, picture }
}

/// What lies between each `open` and the next `close`.
fn between<'a>(text: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    text.split(open).skip(1).map(|rest| rest.split(close).next().unwrap_or(rest)).collect()
}

/// The labels that are marked in a heat map. Each is there for its row and for its column.
fn marked(figure: &str) -> Vec<&str> {
    let labels = between(figure, "<text class=\"culprit\"", "</text>");
    let mut names: Vec<_> = labels.iter().filter_map(|label| label.rsplit('>').next()).collect();
    names.dedup();
    names
}

fn draws(figure: &str, class: &str) -> bool {
    figure.contains(&format!("<path class=\"{class}\" d=\"M"))
}

#[test]
fn a_browser_shows_the_fault_keeps_a_hostile_name_as_text_and_asks_for_nothing() {
    let lab = Lab::builder().racks(3, 2).start();
    for host in lab.hosts() {
        for change in [&["ib0", "down"][..], &["ib0", "name", HOSTILE], &[HOSTILE, "up"]] {
            lab.run(host, &[&["ip", "link", "set", "dev"], change].concat()).exits(0);
        }
    }
    for node in lab.nodes() {
        let address = lab.address(node, IB).to_string();
        let ping = ["ping", "-c1", "-W0.2", &address];
        wait_until("the renamed link is up", || lab.run(CTL, &ping).status == Some(0));
    }
    lab.cut_uplink("leaf2", IB);
    let topology = format!("{}={TOPOLOGY}", IB.subnet);
    let check = lab.netcheck().without_topology().args(&["--topology", &topology]);
    let storm = ["--probes", "all", "--storm-senders", "r1n1", "--storm-rate", "64"];
    let outcome = check.args(&storm).args(&["--format", "html"]).run();
    let page = &outcome.exits(2).stdout;

    // The control proves that a request would be noticed.
    let control = page.replace("</body>", "<img src=\"missing.png\"></body>");
    let pages = [("light", page, LIGHT), ("dark", page, DARK), ("control", &control, LIGHT)];
    let lab = &lab;
    let [light, dark, control] = thread::scope(|scope| {
        pages
            .map(|(name, page, scheme)| scope.spawn(move || browse(lab, name, page, scheme)))
            .map(|browser| browser.join().expect("the browser ran"))
    });
    let dom = &light.dom;

    assert!(between(dom, "<h1>", "</h1>")[0].contains(">fail<"), "{dom}");
    let finding = between(dom, "<article>", "</article>")[0];
    for part in ["leaf2", HOSTILE_AS_TEXT, "[unreachable]", "Next: "] {
        assert!(finding.contains(part), "no {part} in {finding}");
    }
    assert!(dom.contains("<meter"), "{dom}");

    let figures = between(dom, "<figure>", "</figure>");
    let map = |name: &str| {
        let found = figures.iter().find(|it| it.contains("Heat map of") && it.contains(name));
        *found.unwrap_or_else(|| panic!("no heat map of {name} in {dom}"))
    };
    let (good, bad) = (map(ETH.iface), map(HOSTILE_AS_TEXT));
    assert!(draws(bad, "cut") && !draws(good, "cut"), "{dom}");
    assert_eq!((marked(bad), marked(good)), (lab.rack("leaf2"), vec![]));
    let blamed = between(dom, "<li>", "<ul>").into_iter().filter(|line| line.contains('◀'));
    assert_eq!(blamed.map(|line| between(line, "<b>", "</b>")[0]).collect::<Vec<_>>(), ["leaf2"]);
    let is_plot = |it: &&str| it.contains("From r1n1 on eth0") && it.contains("<circle");
    assert!(figures.iter().any(is_plot), "{dom}");

    // Older browsers leave `<` as it is inside an attribute, so the elements' text is what counts.
    assert!(!dom.contains("</script>") && !page.contains("<script"), "{dom}");
    assert_eq!(between(dom, " href=\"", "\""), ["data:,"]);
    assert!([" src=", "url(", "@import"].iter().all(|way| !dom.contains(way)), "{dom}");
    assert!(control.console.contains(REFUSAL), "{}", control.console);
    assert!(!light.console.contains(REFUSAL), "{}", light.console);

    assert_eq!(dark.dom, light.dom);
    assert!(dark.picture != light.picture, "the dark page looks like the light one");
}

/// The page of a simulated check. It stays in `target/tmp/`, to be looked at.
fn simulated_page(cluster: Cluster, faults: &[(What, Place, usize)]) -> String {
    let saved = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("page-{}.json", cluster.hosts));
    let faults = faults.iter().map(|&(what, place, net)| Fault { what, place, net: Some(net) });
    let trial = Trial::of(World { cluster, faults: faults.collect() }, 0);
    fs::write(&saved, json::render(&trial.report).unwrap()).unwrap();
    let page = saved.with_extension("html");
    let mut report = Command::new(netcheck_bin());
    report.arg("report").arg(&saved).args(["--format", "html", "--output"]).arg(&page);
    assert_eq!(report.status().unwrap().code(), Some(2));
    fs::read_to_string(page).unwrap()
}

const LOSS: What = What::Loss { percent: 20, inbound: true, outbound: true };

#[test]
fn a_thousand_nodes_on_eight_networks_fit_in_two_megabytes_and_one_bad_node_still_shows() {
    let faults = [
        (What::Congestion { delay_ms: 30 }, Place::Uplink(3), 0),
        (What::Unplugged, Place::Host(500), 1),
        (What::BlackHole, Place::Uplink(20), 2),
        (LOSS, Place::Host(900), 3),
    ];
    let page = simulated_page(Cluster::plain(1000, 8), &faults);
    assert!(page.len() < 2_000_000, "{} bytes", page.len());
    let maps = between(&page, "<figure>", "</figure>");
    assert_eq!(maps.len(), 8);
    assert_eq!(marked(maps[1]), ["leaf15"]);
    assert!(draws(maps[1], "few") && draws(maps[2], "cut"));
    assert!(marked(maps[7]).is_empty() && !draws(maps[7], "few"));
}

#[test]
fn smaller_clusters_get_a_row_for_each_node() {
    let page = simulated_page(Cluster::plain(2, 2), &[(What::Unplugged, Place::Host(1), 1)]);
    assert!(page.contains(">n00000</text>") && page.contains(">n00001</text>"), "{page}");
    let hardware = between(&page, "<h2>Nodes</h2>", "</table>");
    assert_eq!(between(hardware[0], "<tr><td>", "</td>"), ["n00000", "n00001"]);

    let faults = [(What::Unplugged, Place::Host(45), 1), (LOSS, Place::Host(70), 0)];
    let page = simulated_page(Cluster { per_leaf: 16, ..Cluster::plain(100, 2) }, &faults);
    let maps = between(&page, "<figure>", "</figure>");
    assert_eq!([marked(maps[0]), marked(maps[1])], [["n00070"], ["n00045"]]);
}
