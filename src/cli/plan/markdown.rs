//! A plan as a comment on a pull request. All that comes from the cluster or the input is in code spans, and so stays text.

use anstyle::Style;

use super::{
    releases::{self, Overview},
    text,
};
use crate::{plan::Report, text::printable};

pub fn render(report: &Report<'_>) -> String {
    let mut lines = vec![format!("**{}**", text::summary(report, code))];
    for plan in report.objects.iter().filter(|plan| text::is_notable(plan)) {
        lines.extend([String::new(), format!("### {}", code(&plan.object)), String::new()]);
        lines.extend(text::rows(plan).into_iter().map(row));
    }
    if let Some(upgrade) = &report.release {
        lines.extend([String::new(), format!("### {}", code(&releases::title(upgrade))), String::new()]);
        lines.extend(releases::rows(upgrade).into_iter().map(row));
    }
    lines.join("\n") + "\n"
}

/// A release's name and namespace are those of a label and of a namespace, so neither has a `|`.
pub fn overview(overview: &Overview<'_>) -> String {
    let line = |cells: &[String]| format!("| {} |", cells.join(" | "));
    let header = releases::HEADER.map(String::from);
    let mut lines = vec![format!("**{}**", overview.summary()), String::new(), line(&header)];
    lines.push(line(&header.map(|_| "---".into())));
    lines.extend(overview.upgrades().map(|upgrade| line(&releases::cells(upgrade).map(|cell| code(&cell)))));
    lines.extend(overview.unread.iter().map(|gap| format!("\nNot read: {}", code(gap))));
    lines.join("\n") + "\n"
}

fn row((_, label, text): (Style, &str, String)) -> String {
    if label.is_empty() { format!("  - {}", code(&text)) } else { format!("- **{label}** {}", code(&text)) }
}

/// Between more backticks than it has in a row, and on one line.
fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) = ("`".repeat(longest + 1), if longest > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_gets_out_of_its_span() {
        assert_eq!(code("<img src=x> @team"), "`<img src=x> @team`");
        assert_eq!(code("a`` [b](c) `"), "``` a`` [b](c) ` ```");
        assert_eq!(code("a\n\n# b").lines().count(), 1);
    }
}
