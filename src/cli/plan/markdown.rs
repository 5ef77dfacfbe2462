//! A plan as a comment on a pull request. All that comes from the cluster or the input is in code spans, and so stays text.

use super::text;
use crate::{
    plan::{Plan, Report},
    text::printable,
};

pub fn render(report: &Report<'_>) -> String {
    let mut lines = vec![format!("**{}**", text::summary(report, code))];
    for plan in report.objects.iter().filter(|plan| text::is_notable(plan)) {
        lines.extend([String::new(), format!("### {}", code(&plan.object)), String::new()]);
        lines.extend(rows(plan));
    }
    lines.join("\n") + "\n"
}

fn rows(plan: &Plan) -> Vec<String> {
    let row = |(_, label, text): (_, &str, String)| {
        if label.is_empty() { format!("  - {}", code(&text)) } else { format!("- **{label}** {}", code(&text)) }
    };
    text::rows(plan).into_iter().map(row).collect()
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
