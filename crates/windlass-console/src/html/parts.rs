//! The small pieces that many templates use.

use askama::Template;
use jiff::Timestamp;
use windlass_api::operator::Share;
use windlass_api::{Finding, Severity, Subject};
use windlass_explain::why::Standing;

use super::address;
use super::page::Html;

/// The colour and the shape that go with a word.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tone {
    Good,
    Busy,
    Warning,
    Bad,
    Plain,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Plain => "plain",
        }
    }

    pub fn of_severity(severity: &Severity) -> Self {
        match severity {
            Severity::Info => Self::Busy,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Bad,
        }
    }
}

pub(crate) fn icon(name: &str) -> Html {
    #[derive(Template)]
    #[template(
        ext = "html",
        source = r##"<svg class="icon" aria-hidden="true"><use href="#icon-{{ name }}"/></svg>"##
    )]
    struct Icon<'a> {
        name: &'a str,
    }
    Html::of(Icon { name })
}

pub(crate) fn badge(tone: Tone, text: &str) -> Html {
    #[derive(Template)]
    #[template(
        ext = "html",
        source = r#"<span class="badge {{ class }}">{{ self::icon(class) }}{{ text }}</span>"#
    )]
    struct Badge<'a> {
        class: &'a str,
        text: &'a str,
    }
    let class = tone.class();
    Html::of(Badge { class, text })
}

pub(crate) fn words_for(standing: Standing) -> (Tone, &'static str) {
    match standing {
        Standing::NeedsAttention => (Tone::Bad, "Needs attention"),
        Standing::InProgress => (Tone::Busy, "In progress"),
        Standing::OnHold => (Tone::Plain, "On hold"),
        Standing::Deleting => (Tone::Plain, "Deleting"),
        Standing::Ready => (Tone::Good, "Ready"),
    }
}

pub(crate) fn standing(standing: &Standing) -> Html {
    let (tone, text) = words_for(*standing);
    badge(tone, text)
}

/// A message, with what is between backticks set as code.
pub(crate) fn prose(text: &str) -> Html {
    #[derive(Template)]
    #[template(
        ext = "html",
        source = "{% for piece in pieces %}{% if loop.index % 2 == 0 %}<code>{{ piece }}</code>{% else %}{{ piece }}{% endif %}{% endfor %}"
    )]
    struct Prose<'a> {
        pieces: Vec<&'a str>,
    }
    let are_paired = text.matches('`').count().is_multiple_of(2);
    let pieces = if are_paired {
        text.split('`').collect()
    } else {
        vec![text]
    };
    Html::of(Prose { pieces })
}

/// The script puts it in words, so that the page itself does not change as time passes.
#[derive(Template)]
#[template(path = "parts/time.html")]
struct Time<'a> {
    time: &'a Timestamp,
    is_length: bool,
}

/// As in "5 min ago".
pub(crate) fn when(time: &Timestamp) -> Html {
    Html::of(Time {
        time,
        is_length: false,
    })
}

/// As in "for 5 min".
pub(crate) fn since(time: &Timestamp) -> Html {
    Html::of(Time {
        time,
        is_length: true,
    })
}

/// `text`, as a link to an object's page.
pub(crate) fn link(subject: &Subject, text: impl ToString) -> Html {
    #[derive(Template)]
    #[template(ext = "html", source = r#"<a href="{{ address }}">{{ text }}</a>"#)]
    struct Link {
        address: String,
        text: String,
    }
    let (address, text) = (address::of(subject), text.to_string());
    Html::of(Link { address, text })
}

/// Text where markup could be.
pub(crate) fn text(text: impl ToString) -> Html {
    #[derive(Template)]
    #[template(ext = "html", source = "{{ text }}")]
    struct Text {
        text: String,
    }
    Html::of(Text {
        text: text.to_string(),
    })
}

/// One line, and a quieter one below it.
pub(crate) fn stacked(first: Html, second: impl ToString) -> Html {
    #[derive(Template)]
    #[template(
        ext = "html",
        source = "{{ first }}{% if !second.is_empty() %} <small>{{ second }}</small>{% endif %}"
    )]
    struct Stacked {
        first: Html,
        second: String,
    }
    Html::of(Stacked {
        first,
        second: second.to_string(),
    })
}

/// What stands in place of a list that has nothing in it.
pub(crate) fn empty(title: &str, advice: &str) -> Html {
    #[derive(Template)]
    #[template(path = "parts/empty.html")]
    struct Empty<'a> {
        title: &'a str,
        advice: &'a str,
    }
    Html::of(Empty { title, advice })
}

/// The cause and the code of a finding, for a row of a table.
pub(crate) fn brief(finding: Option<&Finding>) -> Html {
    let brief = |finding: &Finding| stacked(prose(&finding.cause), finding.code);
    finding.map(brief).unwrap_or_default()
}

/// A command or a file, with a button that copies it.
pub(crate) fn copyable(label: &str, text: &str) -> Html {
    #[derive(Template)]
    #[template(path = "parts/copyable.html")]
    struct Copyable<'a> {
        label: &'a str,
        text: &'a str,
    }
    Html::of(Copyable { label, text })
}

/// A finding with its evidence and its fix.
pub(crate) fn finding(finding: &Finding) -> Html {
    #[derive(Template)]
    #[template(path = "parts/finding.html")]
    struct Shown<'a> {
        finding: &'a Finding,
    }
    Html::of(Shown { finding })
}

/// A bar that is as full as `share`. `caption` says the same in words.
pub(crate) fn meter(label: &str, share: Share, caption: String) -> Html {
    #[derive(Template)]
    #[template(path = "parts/meter.html")]
    struct Meter<'a> {
        label: &'a str,
        percent: u64,
        caption: String,
    }
    let percent = (share.used.saturating_mul(100) / share.limit.max(1)).min(100);
    Html::of(Meter {
        label,
        percent,
        caption,
    })
}

/// The same, for a share that is in bytes.
pub(crate) fn byte_meter(label: &str, share: Share) -> Html {
    let caption = format!("{} of {}", bytes(&share.used), bytes(&share.limit));
    meter(label, share, caption)
}

pub(crate) fn bytes(bytes: &u64) -> String {
    let kibibytes = *bytes as f64 / 1024.0;
    match kibibytes {
        ..1000.0 => format!("{kibibytes:.0} KiB"),
        ..1_024_000.0 => format!("{:.0} MiB", kibibytes / 1024.0),
        _ => format!("{:.1} GiB", kibibytes / 1024.0 / 1024.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_stays_text_inside_and_outside_its_backticks() {
        assert_eq!(
            prose("<b> run `a <i>` & \"go\"").as_str(),
            "&#60;b&#62; run <code>a &#60;i&#62;</code> &#38; &#34;go&#34;"
        );
        assert_eq!(prose("one ` alone").as_str(), "one ` alone");
    }
}
