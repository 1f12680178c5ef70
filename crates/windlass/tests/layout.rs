//! The shape of the code: no modules of a crate use each other in a circle, and crates stay apart.
//!
//! A name counts where it is defined, so a `pub use` is free. `#[cfg(test)]` modules do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Expr, Item, UseTree, Visibility};

/// `a::b::C`, as `["a", "b", "C"]`.
type Segments = Vec<String>;
/// Who uses whom, and through which names.
type Graph = BTreeMap<Segments, BTreeMap<Segments, BTreeSet<String>>>;

/// A name that a module defines or imports. A glob's name is `*`.
struct Name {
    name: String,
    is_private: bool,
    imported_from: Option<Segments>,
}

#[derive(Default)]
struct Module {
    /// The module whose file holds this one: itself, unless it is inline.
    file: Segments,
    names: Vec<Name>,
    uses: Vec<Segments>,
    children: Vec<syn::ItemMod>,
}

impl Module {
    fn add(&mut self, name: impl ToString, visibility: &Visibility, from: Option<Segments>) {
        self.names.push(Name {
            name: name.to_string(),
            is_private: matches!(visibility, Visibility::Inherited),
            imported_from: from,
        });
    }

    /// Macros are not expanded. A call is taken to define the capitalised words that stand outside
    /// any brackets in it, as `ids!(HostId, PoolId)` does, unless the module has them already.
    fn add_generated(&mut self, item: &syn::ItemMacro) {
        let public = Visibility::Public(Default::default());
        if let Some(name) = &item.ident {
            return self.add(name, &public, None);
        }
        for token in item.mac.tokens.clone() {
            let word = token.to_string();
            let is_new = self.names.iter().all(|known| known.name != word);
            if is_new && word.starts_with(char::is_uppercase) {
                self.add(word, &public, None);
            }
        }
    }

    fn import(&mut self, tree: &UseTree, mut path: Segments, visibility: &Visibility) {
        let (original, name) = match tree {
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
            UseTree::Glob(_) => return self.add("*", visibility, Some(path)),
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(&step.tree, path, visibility);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.import(tree, path.clone(), visibility);
                }
                return;
            }
        };
        let name = match path.last() {
            Some(module) if name == "self" => module.clone(),
            _ => name.to_string(),
        };
        path.push(original.to_string());
        if matches!(visibility, Visibility::Inherited) {
            self.uses.push(path.clone());
        }
        self.add(name, visibility, Some(path));
    }

    /// A lone word in lower case is taken for a variable, unless it is called.
    fn mention(&mut self, path: Segments, is_called: bool) {
        if is_called || path.len() > 1 || path[0].starts_with(char::is_uppercase) {
            self.uses.push(path);
        }
    }

    /// Finds the paths among a macro's tokens, which need not be Rust.
    fn scan(&mut self, mut cursor: Cursor) {
        let mut is_member = false;
        while let Some((token, mut rest)) = cursor.token_tree() {
            if let Some((inside, ..)) = cursor.any_group() {
                self.scan(inside);
            } else if cursor.ident().is_some() && !is_member {
                let mut path = vec![token.to_string()];
                while let Some((segment, after)) = after_colons(rest).and_then(Cursor::ident) {
                    path.push(segment.to_string());
                    rest = after;
                }
                self.mention(path, rest.any_group().is_some());
            }
            is_member = cursor.punct().is_some_and(|(dot, _)| dot.as_char() == '.');
            cursor = rest;
        }
    }
}

fn after_colons(cursor: Cursor) -> Option<Cursor> {
    let (first, cursor) = cursor.punct()?;
    let (second, cursor) = cursor.punct()?;
    (first.as_char() == ':' && second.as_char() == ':').then_some(cursor)
}

fn segments(path: &syn::Path) -> Segments {
    path.segments.iter().map(|s| s.ident.to_string()).collect()
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    let condition = attribute.parse_args::<syn::Ident>();
    attribute.path().is_ident("cfg") && condition.is_ok_and(|word| word == "test")
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(child) if child.attrs.iter().any(is_cfg_test) => return,
            Item::Mod(child) => return self.children.push(child.clone()),
            Item::Use(item) => self.import(&item.tree, Vec::new(), &item.vis),
            Item::Const(item) => self.add(&item.ident, &item.vis, None),
            Item::Enum(item) => self.add(&item.ident, &item.vis, None),
            Item::Fn(item) => self.add(&item.sig.ident, &item.vis, None),
            Item::Static(item) => self.add(&item.ident, &item.vis, None),
            Item::Struct(item) => self.add(&item.ident, &item.vis, None),
            Item::Trait(item) => self.add(&item.ident, &item.vis, None),
            Item::Type(item) => self.add(&item.ident, &item.vis, None),
            Item::Macro(item) => self.add_generated(item),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mention(segments(path), false);
        visit::visit_path(self, path);
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let Expr::Path(function) = &*call.func {
            self.mention(segments(&function.path), true);
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.mention(segments(&call.path), true);
        self.scan(TokenBuffer::new2(call.tokens.clone()).begin());
    }
}

/// Where a path leads: to a module, or to the item `name` in it.
struct Target {
    module: Segments,
    name: Option<String>,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
    unreadable: Vec<String>,
}

/// The lookups that are under way, since globs may import each other.
type Trail = Vec<(Segments, String)>;

impl Crate {
    fn read(&mut self, file: &Path, folder: &Path, path: Segments) {
        let text = fs::read_to_string(file).map_err(|error| error.to_string());
        match text.and_then(|text| syn::parse_file(&text).map_err(|error| error.to_string())) {
            Ok(parsed) => self.add(&parsed.items, folder, path.clone(), path),
            Err(error) => self
                .unreadable
                .push(format!("{}: {error}", path.join("::"))),
        }
    }

    fn add(&mut self, items: &[Item], folder: &Path, path: Segments, file: Segments) {
        let mut module = Module {
            file,
            ..Module::default()
        };
        for item in items {
            module.visit_item(item);
        }
        for child in &module.children {
            let folder = folder.join(child.ident.to_string());
            let path = [path.as_slice(), &[child.ident.to_string()]].concat();
            if let Some((_, items)) = &child.content {
                self.add(items, &folder, path, module.file.clone());
            } else if folder.join("mod.rs").exists() {
                self.read(&folder.join("mod.rs"), &folder, path);
            } else {
                self.read(&folder.with_extension("rs"), &folder, path);
            }
        }
        self.modules.insert(path, module);
    }

    /// Follows `path` as written in `from`. A module and a function may share a name, so
    /// `wants_module` says which of the two the last segment means.
    fn resolve(
        &self,
        from: &[String],
        path: &[String],
        wants_module: bool,
        trail: &mut Trail,
    ) -> Option<Target> {
        let mut module = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => module.truncate(1),
                "super" => module.truncate(module.len() - 1),
                "self" => {}
                name => {
                    let wants_module = wants_module || index + 1 < path.len();
                    let target = self.find(&module, name, from, wants_module, trail)?;
                    if target.name.is_some() {
                        return Some(target);
                    }
                    module = target.module;
                }
            }
        }
        Some(Target { module, name: None })
    }

    /// What `name` means in `module`, as far as `viewer` may see it.
    fn find(
        &self,
        module: &[String],
        name: &str,
        viewer: &[String],
        wants_module: bool,
        trail: &mut Trail,
    ) -> Option<Target> {
        let child = [module, &[name.to_owned()]].concat();
        let child = self.modules.contains_key(&child).then_some(Target {
            module: child,
            name: None,
        });
        let lookup = (module.to_vec(), name.to_owned());
        if (wants_module && child.is_some()) || trail.contains(&lookup) {
            return child;
        }
        let visible = |wanted: &str| -> Vec<&Name> {
            let names = self.modules.get(module).into_iter().flat_map(|m| &m.names);
            names
                .filter(|n| n.name == wanted && (!n.is_private || viewer.starts_with(module)))
                .collect()
        };
        trail.push(lookup);
        let target = match visible(name).first().map(|found| &found.imported_from) {
            Some(Some(path)) => self.resolve(module, path, wants_module, trail),
            Some(None) => Some(Target {
                module: module.to_vec(),
                name: Some(name.to_owned()),
            }),
            None => child.or_else(|| {
                visible("*").iter().find_map(|glob| {
                    let source = self.resolve(module, glob.imported_from.as_ref()?, true, trail)?;
                    if source.name.is_some() {
                        return None;
                    }
                    self.find(&source.module, name, module, wants_module, trail)
                })
            }),
        };
        trail.pop();
        target
    }
}

/// One line for each edge of each circle.
fn circles_in(graph: &Graph) -> Vec<String> {
    let reached_from = |start| {
        let mut reached = BTreeSet::new();
        let mut next = vec![start];
        while let Some(node) = next.pop() {
            let used = graph.get(node).into_iter().flat_map(BTreeMap::keys);
            next.extend(used.filter(|&used| reached.insert(used)));
        }
        reached
    };
    let reach: BTreeMap<_, _> = graph
        .keys()
        .map(|node| (node, reached_from(node)))
        .collect();
    // The members of one tangle all reach the same nodes.
    let mut circles = BTreeMap::<_, String>::new();
    for (user, edges) in graph {
        for (used, names) in edges {
            if reach
                .get(used)
                .is_some_and(|reached| reached.contains(user))
            {
                let names = Vec::from_iter(names.iter().cloned()).join(", ");
                let line = format!("\n  {} -> {}: {names}", user.join("::"), used.join("::"));
                circles.entry(&reach[user]).or_default().push_str(&line);
            }
        }
    }
    circles.into_values().collect()
}

/// The circles in the crate that starts at the file `root`, and the files that could not be read.
fn problems(root: &Path) -> Vec<String> {
    let mut source = Crate::default();
    let folder = root.parent().expect("a file is in a folder");
    source.read(root, folder, vec!["crate".to_owned()]);

    let mut files = Graph::new();
    // For each folder, a graph of its own file and its children, each child taken as a whole.
    let mut folders = BTreeMap::<Segments, Graph>::new();
    for (path, module) in &source.modules {
        for mention in &module.uses {
            let target = source.resolve(path, mention, false, &mut Trail::new());
            let Some(Target {
                module: home,
                name: Some(name),
            }) = target
            else {
                continue;
            };
            let user = &module.file;
            let used = &source.modules[&home].file;
            if user == used {
                continue;
            }
            let shared = user.iter().zip(used).take_while(|(a, b)| a == b).count();
            let folder = folders.entry(user[..shared].to_vec()).or_default();
            for (graph, depth) in [(&mut files, usize::MAX), (folder, shared + 1)] {
                let cut = |file: &Segments| file[..depth.min(file.len())].to_vec();
                let edge = graph.entry(cut(user)).or_default().entry(cut(used));
                edge.or_default().insert(name.clone());
            }
        }
    }

    let mut problems = Vec::new();
    for file in &source.unreadable {
        problems.push(format!("cannot read {file}"));
    }
    let between_files = circles_in(&files);
    for circle in &between_files {
        problems.push(format!("a circle of files{circle}"));
    }
    for circle in folders.values().flat_map(circles_in) {
        if !between_files.contains(&circle) {
            problems.push(format!("a circle of folders{circle}"));
        }
    }
    problems
}

fn crates() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("a package is in crates/")
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else {
        return vec![path.to_owned()];
    };
    let mut files = Vec::new();
    for entry in entries {
        files.extend(files_under(&entry.expect("a folder can be listed").path()));
    }
    files.sort();
    files
}

#[test]
fn no_modules_of_a_crate_form_a_circle() {
    let mut roots = files_under(crates());
    roots.retain(|file| file.ends_with("lib.rs") || file.ends_with("main.rs"));
    assert!(!roots.is_empty());
    let mut report = String::new();
    for root in roots {
        for problem in problems(&root) {
            report += &format!("\n{}: {problem}\n", root.display());
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn hub_needs_no_agent_and_one_file_of_the_command_names_the_hub() {
    let holds = |file: &Path, word| fs::read_to_string(file).is_ok_and(|text| text.contains(word));
    let manifest = crates().join("windlass-hub/Cargo.toml");
    assert!(holds(&manifest, "[dependencies]"));
    assert!(
        !holds(&manifest, "windlass-agent"),
        "the hub depends on the agent"
    );

    let mut files = files_under(&crates().join("windlass/src"));
    files.retain(|file| holds(file, "windlass_hub"));
    assert_eq!(files.len(), 1, "these name windlass_hub: {files:#?}");
}

fn problems_of(files: &[(&str, &str)]) -> Vec<String> {
    let test = std::thread::current().id();
    let folder = format!("layout-{}-{test:?}", std::process::id());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    for (name, text) in files {
        let file = folder.join(name);
        fs::create_dir_all(file.parent().expect("a folder")).expect("a new folder");
        fs::write(file, text).expect("a new file");
    }
    let problems = problems(&folder.join("lib.rs"));
    fs::remove_dir_all(folder).expect("the folder is ours");
    problems
}

#[test]
fn two_files_that_use_each_other_are_a_circle() {
    let problems = problems_of(&[
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "use crate::b::B; pub fn a() {}"),
        ("b.rs", "pub struct B; fn b() { dbg!([super::a::a()]); }"),
    ]);
    let circle = "a circle of files\n  crate::a -> crate::b: B\n  crate::b -> crate::a: a";
    assert_eq!(problems, [circle]);
}

#[test]
fn reexports_and_globs_hide_no_circle() {
    let problems = problems_of(&[
        ("lib.rs", "mod a; mod b; pub use a::a; pub use b::*;"),
        ("a.rs", "use super::*; pub fn a(_: B) {}"),
        ("b.rs", "pub struct B; fn b() { crate::a(B) }"),
    ]);
    let circle = "a circle of files\n  crate::a -> crate::b: B\n  crate::b -> crate::a: a";
    assert_eq!(problems, [circle]);
}

#[test]
fn folders_can_form_a_circle_though_no_files_do() {
    let problems = problems_of(&[
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "pub mod high; pub mod low;"),
        ("a/high.rs", "use crate::b::B;"),
        ("a/low.rs", "pub struct Low;"),
        ("b.rs", "use crate::a::{self}; pub struct B(a::low::Low);"),
    ]);
    let circle = "a circle of folders\n  crate::a -> crate::b: B\n  crate::b -> crate::a: Low";
    assert_eq!(problems, [circle]);
}

#[test]
fn reexports_and_tests_make_no_circle() {
    let problems = problems_of(&[
        ("lib.rs", "mod a; mod b; pub use a::A; pub struct Shared;"),
        ("a.rs", "pub struct A(crate::b::B, crate::Shared);"),
        ("b.rs", "pub struct B; #[cfg(test)] mod t { use crate::A; }"),
    ]);
    assert_eq!(problems, [""; 0]);
}
