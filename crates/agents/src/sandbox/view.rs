//! The part of the file system that a confined process sees.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;

/// The deepest entry above a path decides. A path under none does not exist.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct View {
    entries: BTreeMap<OsString, Access>,
    /// The symbolic links on the way to the entries, and what each holds.
    links: BTreeMap<OsString, OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Access {
    Hidden,
    Read,
    Write,
    /// Bytes go both ways, but the node itself can't be changed.
    Device,
}

impl View {
    /// Gives this access to a path that holds no links.
    pub fn set(&mut self, path: &Path, access: Access) {
        self.entries.insert(path.into(), access);
    }

    /// Makes `path` work as it does outside, links and all. An absent path is left out.
    pub fn expose(&mut self, path: impl AsRef<Path>, access: Access) {
        if let Ok(real) = path.as_ref().canonicalize() {
            self.copy_links(path.as_ref(), MOST_LINKS);
            let is_visible = self.access(&real) != Access::Hidden;
            if !(is_visible && access == Access::Read) {
                self.set(&real, access);
            }
        }
    }

    /// Lowers the access to a path that holds no links, and never grants any.
    pub fn restrict(&mut self, path: &Path, access: Access) {
        if matches!(
            (self.access(path), access),
            (Access::Write, _) | (Access::Read, Access::Hidden)
        ) {
            self.set(path, access);
        }
    }

    pub fn access(&self, path: &Path) -> Access {
        let entry = path.ancestors().find_map(|above| self.entries.get(above.as_os_str()));
        entry.copied().unwrap_or(Access::Hidden)
    }

    /// A folder comes before what is in it.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.entries.iter().map(|(path, access)| (Path::new(path), *access))
    }

    #[cfg(target_os = "linux")]
    pub fn links(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.links.iter().map(|(path, target)| (Path::new(path), Path::new(target)))
    }

    fn copy_links(&mut self, path: &Path, hops: usize) {
        let mut real = PathBuf::new();
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            if part == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(part);
            if let (Ok(target), 1..) = (real.read_link(), hops) {
                self.links.insert(real.clone().into(), target.clone().into());
                real.pop();
                return self.copy_links(&real.join(target).join(parts), hops - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restricting_never_reveals() {
        let mut view = View::default();
        view.set("/repo".as_ref(), Access::Write);
        view.restrict("/repo/.git".as_ref(), Access::Hidden);
        for path in ["/repo/.git", "/repo/.vscode", "/home/ken"] {
            view.restrict(path.as_ref(), Access::Read);
        }
        assert_eq!(view.access("/repo/.git/config".as_ref()), Access::Hidden);
        assert_eq!(view.access("/repo/.vscode/tasks.json".as_ref()), Access::Read);
        assert_eq!(view.access("/repo/.github".as_ref()), Access::Write);
        assert_eq!(view.access("/home/ken".as_ref()), Access::Hidden);
    }
}
