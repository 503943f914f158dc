//! Argo CD matches with four kinds of pattern. Each is rewritten here for the one matcher that
//! kubevet has. As in Argo CD, a broken pattern matches nothing.

use std::sync::LazyLock;

use globset::GlobSet;
use regex::Regex;

use crate::{
    model::pattern,
    repo::glob::{self, Star},
};

static SEVERAL_STARS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\*{2,}"));

/// Whose rules a pattern follows.
#[derive(Clone, Copy)]
pub enum Syntax {
    /// Argo CD's usual one: `*` crosses every character, and `{a,b}` is either.
    Glob,
    /// The same for a repository's URL, where only `**` crosses a slash.
    Url,
    /// Go's `path.Match`: nothing crosses a slash.
    GoPath,
    /// git's: `*` crosses slashes, and a folder stands for all that it holds.
    Pathspec,
}

pub fn compile(pattern: &str, syntax: Syntax) -> GlobSet {
    let with_single_stars = SEVERAL_STARS.replace_all(pattern, "*");
    let compiled = match syntax {
        Syntax::Glob => glob::compile(&with_single_stars, Star::CrossesSlashes),
        Syntax::Url => {
            let pattern = SEVERAL_STARS.replace_all(pattern, "{*,*/**/*}");
            glob::compile(&pattern, Star::StopsAtSlash)
        }
        Syntax::GoPath => glob::compile(&without_choices(&with_single_stars), Star::StopsAtSlash),
        Syntax::Pathspec => glob::compile(&pathspec(&with_single_stars), Star::CrossesSlashes),
    };
    compiled.unwrap_or_default()
}

pub fn glob_matches(pattern: &str, text: &str) -> bool {
    pattern == "*" || pattern == text || compile(pattern, Syntax::Glob).is_match(text)
}

fn pathspec(pattern: &str) -> String {
    let path = without_choices(pattern.trim_start_matches("./"));
    if path.contains(['*', '?', '[']) {
        return path;
    }
    let path = path.trim_end_matches('/');
    format!("{{{path},{path}/*}}")
}

fn without_choices(pattern: &str) -> String {
    let escaped = pattern.replace('{', r"\{").replace('}', r"\}");
    escaped.replace(',', r"\,")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{
        Syntax::{Glob, GoPath, Pathspec, Url},
        *,
    };

    #[rstest]
    #[case(Glob, "*.yaml", "a/b.yaml", true)]
    #[case(Glob, "{a,b}/*", "b/c/d", true)]
    #[case(Glob, "**/x.yaml", "a/x.yaml", true)]
    #[case(Glob, "**/x.yaml", "x.yaml", false)]
    #[case(Glob, "[", "[", false)]
    #[case(Url, "https://git.example/*", "https://git.example/shop", true)]
    #[case(Url, "https://git.example/*", "https://git.example/team/shop", false)]
    #[case(Url, "https://git.example/**", "https://git.example/shop", true)]
    #[case(Url, "https://git.example/**", "https://git.example/team/shop", true)]
    #[case(
        Url,
        "https://git.example/te**p",
        "https://git.example/team/a/shop",
        true
    )]
    #[case(Url, "**/shop", "https://git.example/shop", true)]
    #[case(GoPath, "apps/**", "apps/web", true)]
    #[case(GoPath, "apps/**", "apps/web/drafts", false)]
    #[case(GoPath, "apps/{web,db}", "apps/web", false)]
    #[case(Pathspec, "stages/*.yaml", "stages/old/a.yaml", true)]
    #[case(Pathspec, "stages/**/a.yaml", "stages/a.yaml", false)]
    #[case(Pathspec, "stages/**/a.yaml", "stages/b/c/a.yaml", true)]
    #[case(Pathspec, "./stages/", "stages/b/a.yaml", true)]
    #[case(Pathspec, "stages/a,b.yaml", "stages/a,b.yaml", true)]
    #[case(Pathspec, "stages", "stages.yaml", false)]
    fn each_syntax_has_its_own_stars(
        #[case] syntax: Syntax,
        #[case] pattern: &str,
        #[case] text: &str,
        #[case] matches: bool,
    ) {
        assert_eq!(compile(pattern, syntax).is_match(text), matches);
    }
}
