//! Draws the model: the units beside their details on a wide terminal, and above them on a narrow
//! one.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Cell, Paragraph, Table, TableState};
use unicode_segmentation::UnicodeSegmentation;

use super::model::{Row, ScreenModel};
use crate::report::age;

const WIDE: u16 = 130;
const KEYS: [(&str, &str); 7] = [
    ("↑↓", "move"),
    ("PgUp/Dn", "scroll"),
    ("/", "filter"),
    ("c", "changed"),
    ("r", "refresh"),
    ("R", "check all"),
    ("q", "quit"),
];

/// For a unit's sign, or the one that starts a line of a plan.
fn style_of(sign: &str) -> Style {
    match sign {
        "+" => Color::Green.into(),
        "-" | "±" | "✗" | "⊘" | "-/+" | "+/-" => Color::Red.into(),
        "~" | "." => Color::Yellow.into(),
        "…" | ">" => Color::Cyan.into(),
        "#" | "Plan:" => Style::new().bold(),
        _ => Style::new(),
    }
}

pub fn draw(frame: &mut Frame, model: &mut ScreenModel, interval: &str) {
    let notices = model.notices.len().min(3) as u16;
    let heights = [
        Constraint::Length(1),
        Constraint::Length(notices),
        Constraint::Fill(1),
        Constraint::Length(1),
    ];
    let [top, warnings, body, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(
        Line::from(vec!["tfgraph watch  ".bold(), model.status.as_str().into()]),
        top,
    );
    let notices = model
        .notices
        .iter()
        .map(|notice| Line::from(format!("warning: {notice}")).yellow());
    frame.render_widget(Paragraph::new(Vec::from_iter(notices)), warnings);
    frame.render_widget(keys(model), bottom);

    let longest = model
        .rows
        .keys()
        .map(|id| console::measure_text_width(id))
        .max()
        .unwrap_or(0)
        .min(50) as u16;
    let split = if body.width >= WIDE {
        let width = (longest + 38).min(body.width / 2);
        Layout::horizontal([Constraint::Length(width), Constraint::Fill(1)])
    } else {
        let tallest = usize::from(body.height / 3).max(3);
        let height = (model.rows.len() + 2).min(tallest);
        Layout::vertical([Constraint::Length(height as u16), Constraint::Fill(1)])
    };
    let [list, details] = split.areas(body);
    let (rows, at) = model.visible();
    let title = format!(" {} of {} ", rows.len(), model.rows.len());
    let hint = Line::from(format!(" states checked every {interval} "))
        .dim()
        .right_aligned();
    let widths = [
        Constraint::Length(1),
        Constraint::Length(longest.min(list.width * 3 / 5)),
        Constraint::Fill(1),
    ];
    let table = Table::new(rows.iter().map(|(id, row)| cells(id, row)), widths)
        .block(Block::bordered().title(title).title(hint))
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, list, &mut TableState::new().with_selected(at));

    let (title, lines) = match (&model.broken, rows.get(at)) {
        (Some(error), _) => ("the project".to_owned(), errors(error).collect()),
        (None, Some((id, row))) => ((*id).clone(), describe(row)),
        (None, None) => ("nothing to show".to_owned(), Vec::new()),
    };
    scrolled(frame, details, &title, &lines, model);
}

fn keys(model: &ScreenModel) -> Line<'_> {
    if model.typing {
        return vec![
            "/".bold(),
            model.filter.as_str().into(),
            "▏  Enter keeps it, Esc clears it".dim(),
        ]
        .into();
    }
    let key = |(key, what): (&'static str, &'static str)| {
        let what = match key {
            "/" if !model.filter.is_empty() => model.filter.as_str().reversed(),
            "c" if model.hide_clean => what.reversed(),
            _ => what.dim(),
        };
        [key.bold(), " ".into(), what, "  ".into()]
    };
    KEYS.into_iter().flat_map(key).collect()
}

fn cells<'a>(id: &'a str, row: &'a Row) -> ratatui::widgets::Row<'a> {
    let (sign, what) = match &row.busy {
        Some(step) if row.errors.is_empty() => ("*".cyan(), step.as_str().cyan()),
        Some(step) => (row.sign.red(), format!("{}, now {step}", row.what).red()),
        None => (
            Span::styled(row.sign, style_of(row.sign)),
            Span::styled(&row.what, style_of(row.sign)),
        ),
    };
    ratatui::widgets::Row::new([Cell::from(sign), Cell::from(id), Cell::from(what)])
}

type Text = (String, Style);

fn errors(text: &str) -> impl Iterator<Item = Text> {
    text.lines().map(|line| {
        let style = if line.starts_with("error") {
            style_of("✗").bold()
        } else {
            Style::new()
        };
        (line.to_owned(), style)
    })
}

fn diff_line(line: &str) -> Text {
    if let Some(file) = line.strip_prefix("+++ ") {
        return (file.into(), Style::new().bold());
    }
    match line.split_at_checked(1) {
        Some(("+", rest)) => (format!("now │{rest}"), style_of("+")),
        Some(("-", rest)) => (format!("was │{rest}"), style_of("-")),
        Some((" ", rest)) => (format!("    │{rest}"), Style::new().dim()),
        _ => ("    ┆".into(), Style::new().dim()),
    }
}

fn describe(row: &Row) -> Vec<Text> {
    let heading = |text: String| {
        [
            (String::new(), Style::new()),
            (text, Style::new().bold().underlined()),
        ]
    };
    let mut lines: Vec<Text> = Vec::new();
    if row.busy.is_some() && row.has_plan {
        lines.push(("outdated: a new result is on its way".into(), style_of("…")));
    }
    lines.extend(errors(&row.errors));
    for reason in &row.reasons {
        lines.push((format!("why: {reason}"), Style::new()));
    }
    for note in &row.notes {
        lines.push((format!("note: {note}"), style_of("~")));
    }
    if !row.render_diff.is_empty() {
        lines.extend(heading("What this edit changed in the renders".into()));
        lines.extend(
            row.render_diff
                .lines()
                .filter(|line| !line.starts_with("--- "))
                .map(diff_line),
        );
    }
    if !row.files.is_empty() {
        lines.extend(heading("Files".into()));
        lines.extend(row.files.iter().map(|line| (line.clone(), Style::new())));
    }
    let Some((created, plan)) = row.plan.as_ref().filter(|_| row.has_plan) else {
        return lines;
    };
    if let Some(difference) = &row.difference {
        lines.extend(heading("What this edit changed in the plan".into()));
        if difference.is_empty() {
            lines.push(("nothing".into(), Style::new().dim()));
        }
        lines.extend(difference.lines().skip(1).map(diff_line));
    }
    let kind = if row.speculative {
        "Speculative plan"
    } else {
        "Plan"
    };
    lines.extend(heading(format!(
        "{kind}, {} old",
        age(created.elapsed().unwrap_or_default())
    )));
    let sign = |line: &str| style_of(line.trim_start().split(' ').next().unwrap_or_default());
    lines.extend(
        plan.trim()
            .lines()
            .map(|line| (line.to_owned(), sign(line))),
    );
    let blank = lines.iter().take_while(|(line, _)| line.is_empty()).count();
    lines.split_off(blank)
}

/// Breaks a line anywhere, so that the number of rows is known and a plan's columns stay as they
/// are.
fn fold((text, style): &Text, width: usize) -> Vec<Line<'static>> {
    let plain = console::strip_ansi_codes(text).replace('\t', "    ");
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut used = 0;
    for letter in plain.graphemes(true) {
        let needed = Span::raw(letter).width();
        if used + needed > width {
            rows.push(std::mem::take(&mut row));
            used = 0;
        }
        row.push_str(letter);
        used += needed;
    }
    rows.push(row);
    rows.into_iter()
        .map(|row| Span::styled(row, *style).into())
        .collect()
}

fn scrolled(frame: &mut Frame, area: Rect, title: &str, lines: &[Text], model: &mut ScreenModel) {
    let block = Block::bordered().title(format!(" {title} ").bold());
    let inner = block.inner(area);
    let width = usize::from(inner.width);
    let height = usize::from(inner.height);
    // Only as far as one row past the page: a plan may have a hundred thousand lines.
    let rows: Vec<Line> = lines
        .iter()
        .flat_map(|line| fold(line, width))
        .take(model.scroll + height + 1)
        .collect();
    model.page = height.saturating_sub(1).max(1);
    model.scroll = model.scroll.min(rows.len().saturating_sub(height));
    let more = if rows.len() > model.scroll + height {
        " more ↓ "
    } else {
        ""
    };
    let block = block.title_bottom(Line::from(more).right_aligned());
    frame.render_widget(
        Paragraph::new(Vec::from_iter(rows.into_iter().skip(model.scroll))).block(block),
        area,
    );
}
