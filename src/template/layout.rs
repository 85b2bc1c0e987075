//! The filters that only lay text out, and so keep its values apart.

use std::ops::Range;

use minijinja::value::{Kwargs, Rest, StringInput, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, State, Value as Jinja, filters};

use super::attributes::attribute_of;
use super::bridge::follow_secrets;
use super::pieces::{Indented, Kind, Part, Piece, Pieces, parts, push_mark};
use super::printing::{check_length, hand_out, marked, of_kind, print, text};
use super::run::{RUN, failure};

pub fn install(env: &mut Environment<'static>) {
    env.add_filter("safe", safe);
    env.add_filter("trim", trim);
    env.add_filter("join", join);
    env.add_filter("indent", indent);
}

/// The values inside a captured text stay values.
fn safe(value: Jinja) -> Result<Jinja, Error> {
    let is_one_literal = |marked: &str| {
        let mut filled = parts(marked).filter(|part| !matches!(part, Part::Own("")));
        match (filled.next(), filled.next()) {
            (Some(Part::Piece(only)), None) => {
                RUN.with(|run| run.pieces.borrow().get(only).kind) != Kind::Text
            }
            _ => false,
        }
    };
    match marked(&value) {
        Some(marked) if !is_one_literal(&marked) => Ok(value),
        _ => of_kind(&text(&value)?, Kind::Code),
    }
}

fn plain_text(state: &State, value: &Jinja) -> Result<String, Error> {
    Ok(StringInput::new(state, value)?.as_str().to_owned())
}

fn trim(state: &State, value: Jinja, letters: Option<&str>) -> Result<Jinja, Error> {
    let plain = plain_text(state, &value)?;
    let is_cut = |letter: char| letters.map_or(letter.is_whitespace(), |it| it.contains(letter));
    let start = plain.len() - plain.trim_start_matches(is_cut).len();
    let kept = start..start + plain.trim_matches(is_cut).len();
    match marked(&value) {
        Some(marked) => hand_out(&RUN.with(|run| cut(&mut run.pieces.borrow_mut(), &marked, kept))),
        None => Ok(derived(value, &plain[kept])),
    }
}

fn derived(from: Jinja, text: &str) -> Jinja {
    let result = Jinja::from(text);
    follow_secrets(&[from], &result);
    result
}

/// The marked text for a range of its plain one.
fn cut(pieces: &mut Pieces, marked: &str, kept: Range<usize>) -> String {
    let mut result = String::new();
    let mut start = 0;
    for part in parts(marked) {
        let length = pieces.text_of(part).len();
        let inside = |offset: usize| offset.clamp(start, start + length) - start;
        let range = inside(kept.start)..inside(kept.end);
        start += length;
        match part {
            Part::Own(text) => result.push_str(&text[range]),
            Part::Piece(number) if range.len() == length => push_mark(&mut result, number),
            Part::Piece(number) => {
                let whole = pieces.get(number);
                let piece = Piece::new(&whole.text[range], whole.kind, whole.is_secret);
                result += &pieces.mark(piece);
            }
        }
    }
    result
}

fn join(
    state: &mut State,
    list: Jinja,
    joiner: Option<Jinja>,
    attribute: Option<Jinja>,
    named: Kwargs,
) -> Result<Jinja, Error> {
    let joiner = joiner.or(named.get("d")?).unwrap_or_else(|| "".into());
    let attribute = attribute.or(named.get("attribute")?);
    named.assert_all_used()?;
    let items = filters::list(state, list)?.try_iter()?;
    let items: Vec<Jinja> = match attribute {
        Some(path) => items
            .map(|item| attribute_of(&item, &path.to_string()))
            .collect::<Result<_, _>>()?,
        None => items.collect(),
    };
    if !items.iter().chain([&joiner]).any(|it| marked(it).is_some()) {
        let joiner = StringInput::new(state, &joiner)?;
        return filters::join(
            state,
            &items.into(),
            Some(joiner),
            None,
            Kwargs::from_iter::<[(&str, Jinja); 0]>([]),
        );
    }
    let printed = items.iter().map(print).collect::<Result<Vec<_>, _>>()?;
    let joiner = print(&joiner)?;
    check_length(joiner.len().saturating_mul(printed.len()))?;
    hand_out(&printed.join(&joiner))
}

struct Indentation {
    margin: String,
    has_blank_lines: bool,
}

impl Indentation {
    /// `following` is the plain text after this one.
    fn after_each_newline(&self, text: &str, following: &str) -> String {
        let mut indented = String::with_capacity(text.len());
        let mut lines = text.split_inclusive('\n').peekable();
        while let Some(line) = lines.next() {
            indented.push_str(line);
            let next = lines.peek().copied().unwrap_or(following);
            let is_blank = next.is_empty() || next.starts_with('\n') || next.starts_with("\r\n");
            if line.ends_with('\n') && (self.has_blank_lines || !is_blank) {
                indented.push_str(&self.margin);
            }
        }
        indented
    }

    fn of_marked(&self, pieces: &mut Pieces, marked: &str, plain: &str) -> String {
        let start = pieces.add(Piece::new("", Kind::Text, false));
        let mut result = String::new();
        push_mark(&mut result, start);
        let mut end = 0;
        for part in parts(marked) {
            let text = pieces.text_of(part);
            end += text.len();
            let indented = self.after_each_newline(text, &plain[end..]);
            match part {
                Part::Own(_) => result.push_str(&indented),
                Part::Piece(number) if indented.len() == text.len() => {
                    push_mark(&mut result, number)
                }
                Part::Piece(original) => {
                    let piece = Piece {
                        text: indented.into(),
                        indented: Some(Indented { original, start }),
                        ..pieces.get(original).clone()
                    };
                    result += &pieces.mark(piece);
                }
            }
        }
        result
    }
}

/// minijinja's own drops a final newline, which Jinja's keeps.
fn indent(state: &State, value: Jinja, settings: Rest<ValueOrKwargs>) -> Result<Jinja, Error> {
    let settings = settings.into_values();
    let (width, first, blank, named): (Option<Jinja>, Option<bool>, Option<bool>, Kwargs) =
        from_args(&settings)?;
    let width = width.or(named.get("width")?).unwrap_or_else(|| 4.into());
    let has_first_line = first.or(named.get("first")?).unwrap_or(false);
    let has_blank_lines = blank.or(named.get("blank")?).unwrap_or(false);
    named.assert_all_used()?;
    let plain = plain_text(state, &value)?;
    let (letters, times) = match width.as_str() {
        Some(letters) => (letters, 1),
        None => (" ", usize::try_from(width.clone())?),
    };
    check_length((letters.len() * times).saturating_mul(plain.split('\n').count()))?;
    let indentation = Indentation {
        margin: letters.repeat(times),
        has_blank_lines,
    };
    let lead = if has_first_line {
        indentation.margin.as_str()
    } else {
        ""
    };
    let marked = match value.as_str() {
        Some(_) => print(&value)?,
        None => print(&plain.as_str().into())?,
    };
    if indentation
        .margin
        .contains(|letter: char| !letter.is_whitespace() && !"#/*-|>".contains(letter))
    {
        return Err(failure(
            "`indent` takes a width, or a margin of blanks and comment signs",
        ));
    }
    let indented =
        RUN.with(|run| indentation.of_marked(&mut run.pieces.borrow_mut(), &marked, &plain));
    hand_out(&[lead, &indented].concat())
}
