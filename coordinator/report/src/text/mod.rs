//! The text report: the verdict first, and the rest in order of use at 3 a.m.

pub mod page;
mod pairs;

use std::collections::BTreeMap;

use netcheck_core::words;
use page::{BOLD, FAINT, PLAIN, Page};

use super::{NetworkSummary, Report};

/// Rows in each part of the report, so that the whole fits a screen.
const ROWS: usize = 5;
const NETWORK_ROWS: usize = 10;

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The terminal's width, if there is a terminal.
    pub width: Option<usize>,
    /// Leave nothing out.
    pub verbose: bool,
}

impl Options {
    fn rows(self, usual: usize) -> usize {
        if self.verbose { usize::MAX } else { usual }
    }
}

pub fn render(report: &Report, options: Options) -> String {
    let mut page = Page::new(options.width);
    page.verdict(report.verdict, &report.summary);
    if let Some(finding) = report.leading_finding() {
        page.advice(finding);
        page.ticket(finding, options.rows(1));
    }
    other_findings(&mut page, report, options);
    networks(&mut page, report, options);
    pairs::unreachable(&mut page, report, options.rows(ROWS));
    asymmetry(&mut page, report, options.rows(ROWS));
    pairs::matrix(&mut page, report, options.rows(1));

    page.gap();
    for note in report.notes.iter().take(options.rows(ROWS)) {
        page.item(FAINT, "note", note);
    }
    page.left_out(report.notes.len(), options.rows(ROWS));
    let nodes = words::nodes(report.record.own_nodes().map(|(_, host)| &host.name));
    let checked = format!(
        "{} of {}",
        words::thousands(report.nodes_checked),
        words::count(report.nodes_total, "node")
    );
    page.line(
        PLAIN,
        &format!(
            "Checked {checked} in {}: {nodes}",
            words::duration(report.elapsed_ms.saturating_mul(1000))
        ),
    );
    if !report.drain.is_empty() {
        let whole = netcheck_proto::hostlist::fold(&report.drain);
        page.line(
            BOLD,
            &format!(
                "To drain: {}",
                if options.verbose { whole } else { words::nodes(&report.drain) }
            ),
        );
    }
    if report.avoid != report.drain && !report.avoid.is_empty() {
        page.line(BOLD, &format!("To avoid: {}", words::nodes(&report.avoid)));
    }
    page.finish()
}

fn other_findings(page: &mut Page, report: &Report, options: Options) {
    let mut findings = report.findings.iter().skip(usize::from(report.leading_finding().is_some()));
    for finding in findings.by_ref().take(options.rows(ROWS - 1)) {
        page.finding(finding);
        if options.verbose {
            page.ticket(finding, usize::MAX);
        }
    }
    let mut rest = BTreeMap::<_, (usize, Vec<&String>)>::new();
    for finding in findings {
        let (count, nodes) =
            rest.entry((std::cmp::Reverse(finding.severity), finding.kind)).or_default();
        *count += 1;
        nodes.extend(&finding.nodes);
    }
    for ((severity, kind), (count, nodes)) in rest {
        let nodes =
            if nodes.is_empty() { String::new() } else { format!(" on {}", words::nodes(nodes)) };
        let text = format!("{count} more of kind {kind}{nodes}; --verbose shows all");
        page.item(page::severity_style(severity.0), &severity.0.to_string(), &text);
    }
}

fn networks(page: &mut Page, report: &Report, options: Options) {
    if report.networks.iter().all(|network| network.pairs_total == 0) {
        return;
    }
    let header = ["NETWORK", "", "PAIRS", "LOSS", "RTT", "P99", "BURST", "CONNECT", "MESSAGE"]
        .map(String::from)
        .to_vec();
    let shown = report.networks.iter().take(options.rows(NETWORK_ROWS));
    page.gap();
    page.table(2, &[header].into_iter().chain(shown.map(network_row)).collect::<Vec<_>>());
    page.left_out(report.networks.len(), options.rows(NETWORK_ROWS));
    let visible = report.networks.iter().filter_map(|network| network.visible_loss_percent);
    if let Some(percent) = visible.reduce(f64::max) {
        page.line(FAINT, &format!("LOSS: a port that loses under {percent}% may go unseen."));
    }
    for line in
        report.networks.iter().filter_map(rdma_and_bandwidth).take(options.rows(NETWORK_ROWS))
    {
        page.line(PLAIN, &line);
    }
    slurm_network(page, report);
    for network in &report.networks {
        if let Some(rate) =
            network.broadcasts.as_ref().and_then(|broadcasts| broadcasts.no_limit_up_to_pps)
        {
            page.line(
                PLAIN,
                &format!(
                    "Broadcast limit on {}: none up to {} frames a second.",
                    network.label,
                    words::thousands(rate as usize)
                ),
            );
        }
    }
}

fn rdma_and_bandwidth(network: &NetworkSummary) -> Option<String> {
    let rdma = network.rdma_pairs_probed.map(|pairs| {
        let rtt = network
            .rdma_rtt_median_us
            .map(|rtt| format!(", round trip {}", words::duration(rtt.into())));
        format!(
            "RDMA on {}/{} pairs{}",
            words::thousands(pairs),
            words::thousands(network.pairs_total),
            rtt.unwrap_or_default()
        )
    });
    let bandwidth = network.bandwidth_mbit.zip(network.bandwidth_over).map(|(mbit, over)| {
        format!("the median node carries {} over {}", words::rate(mbit), words::transport(over))
    });
    let parts: Vec<String> = rdma.into_iter().chain(bandwidth).collect();
    (!parts.is_empty()).then(|| format!("{}: {}.", network.label, parts.join("; ")))
}

fn slurm_network(page: &mut Page, report: &Report) {
    if report.networks.iter().any(|network| network.timeouts.is_some()) {
        let slurm = &report.record.policy.slurm;
        let [connect, message] = [slurm.tcp_timeout, slurm.message_timeout]
            .map(|limit| words::duration(limit.as_micros() as u64));
        page.line(
            FAINT,
            &format!(
                "CONNECT and MESSAGE: the slowest, as a share of TCPTimeout ({connect}) and \
                 MessageTimeout ({message})."
            ),
        );
    }
    match (&report.slurm_network.current, &report.slurm_network.best) {
        (Some(current), Some(best)) if current != best => {
            page.line(
                BOLD,
                &format!(
                    "Slurm's traffic uses {}; {} would serve it better.",
                    report.label_of(current),
                    report.label_of(best)
                ),
            );
        }
        (Some(current), _) if report.networks.len() > 1 => {
            page.line(PLAIN, &format!("Slurm's traffic uses {}.", report.label_of(current)))
        }
        _ => {}
    }
}

fn network_row(network: &NetworkSummary) -> Vec<String> {
    let time = |value: Option<u32>| value.map_or("-".into(), |value| words::duration(value.into()));
    let share = |percent: Option<f64>| {
        percent.map_or("-".into(), |percent| words::percent(percent / 100.0))
    };
    let name =
        if network.id.parse::<ipnet::IpNet>().is_ok() { &network.interface } else { &network.id };
    vec![
        name.clone(),
        match &network.subnets[..] {
            [subnet] => subnet.to_string(),
            subnets => words::count(subnets.len(), "subnet"),
        },
        format!(
            "{}/{}",
            words::thousands(network.pairs_probed),
            words::thousands(network.pairs_total)
        ),
        if network.probes_sent == 0 {
            "-".into()
        } else {
            words::percent(network.loss_percent / 100.0)
        },
        time(network.rtt_median_us),
        time(network.rtt_p99_us),
        network
            .broadcasts
            .as_ref()
            .filter(|it| it.burst > 0)
            .map_or("-".into(), |it| format!("{}/{}", it.burst_answered, it.burst)),
        share(network.timeouts.as_ref().map(|timeouts| timeouts.tcp_timeout_percent)),
        share(network.timeouts.as_ref().map(|timeouts| timeouts.message_timeout_percent)),
    ]
}

fn asymmetry(page: &mut Page, report: &Report, rows: usize) {
    if report.asymmetry.is_empty() {
        return;
    }
    page.gap();
    page.line(BOLD, "Asymmetry");
    for row in report.asymmetry.iter().take(rows) {
        let good = words::list(row.good.iter().map(|id| report.label_of(id)));
        page.item(
            PLAIN,
            "",
            &format!(
                "{}: bad on {}, good on {good}",
                words::nodes(&row.nodes),
                report.label_of(&row.bad)
            ),
        );
    }
    page.left_out(report.asymmetry.len(), rows);
}
