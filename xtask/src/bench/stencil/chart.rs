//! The table's ratios as a bar chart in SVG.

use super::row::Row;

const WIDTH: f64 = 760.0;
const LABELS: f64 = 350.0;
const BARS: f64 = 350.0;
const LINE: f64 = 24.0;

/// A bar for each row, with a line at a ratio of 1.
pub fn svg(rows: &[Row]) -> String {
    let ratio = |row: &Row| row.ours.over(&row.rival.1).median();
    let scale = BARS / rows.iter().map(ratio).fold(1.0, f64::max);
    let height = LINE * (rows.len() + 2) as f64;
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        format!(r#"<text x="{LABELS}" y="18">halocline's rate over the other's</text>"#),
    ];
    for (number, row) in rows.iter().enumerate() {
        let (top, ratio) = (LINE * (number + 1) as f64 + 4.0, ratio(row));
        let (text, length) = (top + 13.0, ratio * scale);
        let colour = if ratio < 1.0 { "#d08a3c" } else { "#2b7a9e" };
        let label = format!("{} / {}", row.work.title(), row.rival.0);
        lines.extend([
            format!(
                r#"<text x="{}" y="{text}" text-anchor="end">{label}</text>"#,
                LABELS - 8.0
            ),
            format!(
                r#"<rect x="{LABELS}" y="{top}" width="{length:.1}" height="17" fill="{colour}"/>"#
            ),
            format!(
                r#"<text x="{:.1}" y="{text}">{ratio:.2}</text>"#,
                LABELS + length.max(scale) + 6.0
            ),
        ]);
    }
    let (one, bottom) = (LABELS + scale, height - LINE + 4.0);
    lines.push(format!(
        r#"<path d="M{one:.1} {LINE}V{bottom}" stroke="black"/>"#
    ));
    lines.push(format!(
        r#"<text x="{one:.1}" y="{}" text-anchor="middle">1</text>"#,
        bottom + 14.0
    ));
    lines.join("\n") + "\n</svg>\n"
}
