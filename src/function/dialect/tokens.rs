//! Changes a script's tokens on their way to Rhai's parser.

use rhai::Token;

use super::{PRINT_METHOD, ROW_LITERAL};

#[derive(Clone, Copy, Default, PartialEq)]
enum After {
    #[default]
    Other,
    Dot,
    Slice,
    SliceAndDot,
}

#[derive(Default)]
pub struct Rewriter {
    after: After,
    /// For each open square bracket, whether it has had a range.
    brackets: Vec<bool>,
}

impl Rewriter {
    pub fn rewrite(&mut self, token: Token) -> Token {
        let before = self.after;
        self.after = self.follow(&token);
        let is_member = matches!(before, After::Dot | After::SliceAndDot);
        match token {
            Token::MapStart => identifier(ROW_LITERAL),
            Token::Reserved(name) if is_member && *name == "print" => identifier(PRINT_METHOD),
            Token::Reserved(name) if is_member && !["call", "curry", "type_of"].contains(&name.as_str()) => {
                Token::Identifier(name)
            }
            // Rhai would write the result into the whole string. These only return it.
            Token::Identifier(name) if before == After::SliceAndDot && ["trim", "replace"].contains(&name.as_str()) => {
                identifier(&format!("{name}$"))
            }
            other => other,
        }
    }

    fn follow(&mut self, token: &Token) -> After {
        match token {
            Token::Period | Token::Elvis if self.after == After::Slice => return After::SliceAndDot,
            Token::Period | Token::Elvis => return After::Dot,
            Token::RightBracket => return if self.brackets.pop() == Some(true) { After::Slice } else { After::Other },
            Token::LeftBracket | Token::QuestionBracket => self.brackets.push(false),
            Token::ExclusiveRange | Token::InclusiveRange if let Some(has_range) = self.brackets.last_mut() => {
                *has_range = true
            }
            _ => {}
        }
        After::Other
    }
}

fn identifier(name: &str) -> Token {
    Token::Identifier(Box::new(name.into()))
}
