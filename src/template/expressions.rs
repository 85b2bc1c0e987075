//! Finds the calls, slices and concatenations among a tag's tokens, and puts `prepare`'s hooks around them.

use std::ops::Range;

use minijinja::machinery::Token;

use super::edits::{Edit, MARKED, PLAIN, SLICED, Spanned, insertion};

/// minijinja refuses deeper brackets by itself.
const DEEPEST: usize = 200;

/// They bind more loosely than `+`, or follow an expression in a statement.
const KEYWORDS: [&str; 12] = [
    "and",
    "as",
    "else",
    "if",
    "ignore",
    "import",
    "in",
    "not",
    "or",
    "recursive",
    "with",
    "without",
];

/// One token, or a pair of brackets with all between them.
type Atom<'t, 'a> = &'t [Spanned<'a>];

fn atoms<'t, 'a>(tokens: &'t [Spanned<'a>]) -> impl Iterator<Item = Atom<'t, 'a>> {
    let mut depth = 0;
    tokens.split_inclusive(move |(token, _)| {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
            _ => {}
        }
        depth <= 0
    })
}

fn inside<'t, 'a>(atom: Atom<'t, 'a>) -> Option<&'t [Spanned<'a>]> {
    atom.get(1..atom.len() - 1)
}

/// What stands in each outermost pair of brackets.
pub fn groups<'t, 'a>(tokens: &'t [Spanned<'a>]) -> impl Iterator<Item = &'t [Spanned<'a>]> {
    atoms(tokens).filter_map(inside)
}

pub fn wrappings(tokens: &[Spanned]) -> Vec<Edit> {
    let mut wrapped = Vec::new();
    find(tokens, 0, &mut wrapped);
    // Of two at one place, the shorter ends first and starts last.
    wrapped.sort_by_key(|(_, span)| span.len());
    let end = |(hook, span): &(&str, Range<usize>)| match *hook {
        SLICED => insertion(
            span.end,
            format!(", false and [{}])", names_in(tokens, span).join(", ")),
        ),
        _ => insertion(span.end, ")"),
    };
    let starts = wrapped
        .iter()
        .rev()
        .map(|(hook, span)| insertion(span.start, format!(" {hook}(")));
    wrapped.iter().map(end).chain(starts).collect()
}

/// minijinja's macros lose the outer names that stand only in what is sliced, so those are mentioned again.
fn names_in<'a>(tokens: &[Spanned<'a>], span: &Range<usize>) -> Vec<&'a str> {
    let first = tokens.partition_point(|(_, at)| at.start < span.start);
    let inside = tokens[first..]
        .iter()
        .take_while(|(_, at)| at.end <= span.end);
    let name = |(token, _): &Spanned<'a>| match token {
        Token::Ident(name) if !KEYWORDS.contains(name) && *name != "is" => Some(*name),
        _ => None,
    };
    inside.filter_map(name).collect()
}

type Wrapped = Vec<(&'static str, Range<usize>)>;

fn find(tokens: &[Spanned], depth: usize, wrapped: &mut Wrapped) {
    let level = Level(atoms(tokens).collect());
    let mut start = 0;
    for at in 1..level.0.len() {
        level.wrap_postfix(at, wrapped);
    }
    for end in (0..=level.0.len()).filter(|&at| level.ends_sum(at)) {
        level.wrap_sum(start..end, wrapped);
        start = end + 1;
    }
    for group in groups(tokens).filter(|_| depth < DEEPEST) {
        find(group, depth + 1, wrapped);
    }
}

/// The atoms at one depth.
struct Level<'t, 'a>(Vec<Atom<'t, 'a>>);

impl<'a> Level<'_, 'a> {
    fn token(&self, at: usize) -> Option<&Token<'a>> {
        self.0.get(at).map(|atom| &atom[0].0)
    }

    fn before(&self, at: usize) -> Option<&Token<'a>> {
        self.token(at.checked_sub(1)?)
    }

    fn span(&self, atoms: Range<usize>) -> Range<usize> {
        let last = self.0[atoms.end - 1];
        self.0[atoms.start][0].1.start..last[last.len() - 1].1.end
    }

    /// Whether the name there is a filter's or a test's.
    fn is_applied(&self, at: usize) -> bool {
        match self.before(at) {
            Some(Token::Pipe | Token::Ident("is")) => true,
            Some(Token::Ident("not")) => self.is_applied(at - 1),
            _ => false,
        }
    }

    fn is_keyword(&self, at: usize) -> bool {
        matches!(self.token(at), Some(Token::Ident(word)) if KEYWORDS.contains(word))
            && !matches!(self.before(at), Some(Token::Dot))
            && !self.is_applied(at)
    }

    fn ends_operand(&self, at: usize) -> bool {
        match self.token(at) {
            Some(Token::Ident(word)) => *word != "is" && !self.is_keyword(at),
            Some(
                Token::Str(_)
                | Token::String(_)
                | Token::Int(_)
                | Token::Int128(_)
                | Token::Float(_),
            ) => true,
            _ => self.0[at].len() > 1,
        }
    }

    fn ends_sum(&self, at: usize) -> bool {
        use Token::{Assign, Colon, Comma, Eq, Gt, Gte, Lt, Lte, Ne};
        matches!(
            self.token(at),
            None | Some(Assign | Colon | Comma | Eq | Ne | Gt | Gte | Lt | Lte)
        ) || self.is_keyword(at)
    }

    /// `a ~ b` becomes `plain(marked(a) ~ marked(b))`.
    fn wrap_sum(&self, sum: Range<usize>, wrapped: &mut Wrapped) {
        let joins = |&at: &usize| {
            matches!(self.token(at), Some(Token::Tilde | Token::Plus)) && self.ends_operand(at - 1)
        };
        let operators = Vec::from_iter(sum.clone().skip(1).filter(joins));
        if operators.last().is_none_or(|last| last + 1 == sum.end) {
            return;
        }
        wrapped.push((PLAIN, self.span(sum.clone())));
        let mut start = sum.start;
        for end in operators.into_iter().chain([sum.end]) {
            // A difference is a number, and brackets around it would change what it is taken from.
            let is_difference = (start + 1..end).any(|at| {
                matches!(self.token(at), Some(Token::Minus)) && self.ends_operand(at - 1)
            });
            if !is_difference {
                wrapped.push((MARKED, self.span(start..end)));
            }
            start = end + 1;
        }
    }

    /// Any call may be a macro's.
    fn wrap_postfix(&self, at: usize, wrapped: &mut Wrapped) {
        let is_slice = || {
            atoms(inside(self.0[at]).unwrap_or_default()).any(|it| matches!(it[0].0, Token::Colon))
        };
        let hook = match self.token(at) {
            _ if !self.ends_operand(at - 1) => return,
            Some(Token::ParenOpen) => PLAIN,
            Some(Token::BracketOpen) if is_slice() => SLICED,
            _ => return,
        };
        let start = self.start_of_postfix(at);
        if !self.is_applied(start) {
            wrapped.push((hook, self.span(start..at + 1)));
        }
    }

    /// Where `a.b[c](d)` starts, given its last atom.
    fn start_of_postfix(&self, mut at: usize) -> usize {
        loop {
            let is_bracket = matches!(self.token(at), Some(Token::ParenOpen | Token::BracketOpen));
            match self.before(at) {
                Some(Token::Dot) if at >= 2 => at -= 2,
                Some(_) if is_bracket && self.ends_operand(at - 1) => at -= 1,
                _ => return at,
            }
        }
    }
}
