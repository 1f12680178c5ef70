//! The XML of vSphere's API, as a tree. Text is escaped in one place, as it is written.

use std::fmt::{
    Display, {self},
};

const XSI: &str = "http://www.w3.org/2001/XMLSchema-instance";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Element {
    pub name: String,
    /// Its `xsi:type`, which a value needs where the schema declares a more general one.
    pub class: Option<String>,
    /// Its `type`, if it refers to a managed object.
    pub kind: Option<String>,
    pub text: String,
    pub children: Vec<Element>,
}

/// A reference to a managed object.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Managed {
    pub kind: String,
    pub id: String,
}

impl Managed {
    pub fn new(kind: &str, id: &str) -> Self {
        Self {
            kind: kind.into(),
            id: id.into(),
        }
    }

    pub fn named(&self, name: &str) -> Element {
        Element {
            kind: Some(self.kind.clone()),
            ..leaf(name, &self.id)
        }
    }
}

pub(super) fn leaf(name: &str, text: impl Display) -> Element {
    Element {
        name: name.into(),
        text: text.to_string(),
        ..Element::default()
    }
}

/// vCenter takes `children` only in the order of its schema.
pub(super) fn branch(name: &str, children: impl IntoIterator<Item = Element>) -> Element {
    Element {
        name: name.into(),
        children: children.into_iter().collect(),
        ..Element::default()
    }
}

impl Element {
    /// Nothing, for what is not XML as vCenter writes it.
    pub fn parse(text: &str) -> Option<Self> {
        is_shallow(text)
            .then(|| roxmltree::Document::parse(text).ok())
            .flatten()
            .map(|it| Self::of(it.root_element()))
    }

    fn of(node: roxmltree::Node) -> Self {
        let attribute = |namespace| {
            let found = node
                .attributes()
                .find(|it| it.name() == "type" && it.namespace() == namespace);
            found.map(|it| it.value().to_owned())
        };
        let children: Vec<_> = node
            .children()
            .filter(roxmltree::Node::is_element)
            .map(Self::of)
            .collect();
        let text = node
            .text()
            .filter(|_| children.is_empty())
            .unwrap_or_default()
            .into();
        Self {
            name: node.tag_name().name().into(),
            class: attribute(Some(XSI)),
            kind: attribute(None),
            text,
            children,
        }
    }

    pub fn of_class(self, class: &str) -> Self {
        Self {
            class: Some(class.into()),
            ..self
        }
    }

    pub fn is(&self, class: &str) -> bool {
        self.class.as_deref() == Some(class)
    }

    /// What is at a path such as `backing/fileName`.
    pub fn at(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |element, name| {
            element.children.iter().find(|child| child.name == name)
        })
    }

    pub fn all<'e>(&'e self, name: &'e str) -> impl Iterator<Item = &'e Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path).map(|element| element.text.as_str())
    }

    pub fn managed(&self) -> Option<Managed> {
        Some(Managed::new(self.kind.as_ref()?, &self.text))
    }
}

/// Parsing recurses, and users choose the server. Comments could hide tags from this count, and vCenter writes none.
fn is_shallow(text: &str) -> bool {
    let closes_itself = |tag: &str| {
        let mut quote = None;
        let is_end = |c: char| {
            quote = if quote == Some(c) {
                None
            } else {
                quote.or(Some(c).filter(|c| "\"'".contains(*c)))
            };
            c == '>' && quote.is_none()
        };
        tag.split(is_end)
            .next()
            .is_some_and(|inside| inside.ends_with('/'))
    };
    let mut tags = text
        .split('<')
        .skip(if text.starts_with("<?xml") { 2 } else { 1 });
    let deeper = |depth: u8, tag: &str| match tag.chars().next()? {
        '!' | '?' => None,
        '/' => depth.checked_sub(1),
        _ => Some(depth + u8::from(!closes_itself(tag))).filter(|depth| *depth < 64),
    };
    tags.try_fold(0, deeper).is_some()
}

fn escaped(text: &str) -> String {
    let entities = [
        ("&", "&amp;"),
        ("<", "&lt;"),
        (">", "&gt;"),
        ("\"", "&quot;"),
        ("\r", "&#13;"),
    ];
    entities
        .into_iter()
        .fold(text.into(), |text, (character, entity)| {
            text.replace(character, entity)
        })
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "<{}", self.name)?;
        for (attribute, value) in [("xsi:type", &self.class), ("type", &self.kind)] {
            value
                .iter()
                .try_for_each(|value| write!(f, " {attribute}=\"{}\"", escaped(value)))?;
        }
        write!(f, ">{}", escaped(&self.text))?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}

/// The whole request for one call.
pub(super) fn envelope(method: &str, this: &Managed, arguments: &[Element]) -> String {
    let arguments: String = [this.named("_this")]
        .iter()
        .chain(arguments)
        .map(Element::to_string)
        .collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<soapenv:Envelope \
         xmlns:soapenv=\"http://schemas.xmlsoap.org/soap/envelope/\" xmlns:xsd=\"http://www.w3.org/2001/XMLSchema\" \
         xmlns:xsi=\"{XSI}\"><soapenv:Body><{method} xmlns=\"urn:vim25\">{arguments}</{method}></soapenv:Body>\
         </soapenv:Envelope>"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answer_that_would_overflow_the_stack_is_no_answer() {
        for opening in ["<a>", "<a b='/>'>", "<a><!-- </a> -->"] {
            assert_eq!(
                Element::parse(&(opening.repeat(200_000) + &"</a>".repeat(200_000))),
                None
            );
        }
        assert_eq!(
            Element::parse(&format!("<a>{}</a>", "<b/>".repeat(99)))
                .unwrap()
                .children
                .len(),
            99
        );
    }

    #[test]
    fn users_text_stays_text() {
        let value = leaf("password", "</password><a b=\"&amp;\"/> ]]>\r\n").of_class("xsd:string");
        let this = Managed::new("a\"b", "<1>");
        let read = Element::parse(&envelope("Login", &this, std::slice::from_ref(&value))).unwrap();
        assert_eq!(
            read.at("Body/Login").unwrap().children,
            [this.named("_this"), value]
        );
    }
}
