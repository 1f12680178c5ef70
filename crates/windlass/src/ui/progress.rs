//! Each step as it runs, and its time when it ends.

use std::time::{Duration, Instant};

use console::{Term, truncate_str};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::note;

/// The steps on the screen. Without a terminal, only their plain lines show.
#[derive(Clone, Default)]
pub struct Progress(MultiProgress);

/// One step that is under way.
pub struct Spinner {
    progress: Progress,
    bar: ProgressBar,
    began: Instant,
}

impl Progress {
    pub fn line(&self, text: impl std::fmt::Display) {
        self.0.suspend(|| note(text));
    }

    pub fn step(&self, label: impl Into<String>) -> Spinner {
        let template = "{spinner} {elapsed:>6}  {wide_msg}";
        self.add(label.into(), ProgressBar::new_spinner(), template)
    }

    pub fn download(&self, label: String, size: u64) -> Spinner {
        let template = "{spinner} {elapsed:>6}  {wide_msg} {bar:12} {percent:>3}%";
        self.add(label, ProgressBar::new(size), template)
    }

    fn add(&self, label: String, bar: ProgressBar, template: &str) -> Spinner {
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = self.0.add(bar.with_style(style).with_message(label));
        bar.enable_steady_tick(Duration::from_millis(120));
        Spinner {
            progress: self.clone(),
            bar,
            began: Instant::now(),
        }
    }
}

impl Spinner {
    /// A step that is alone on the screen.
    pub fn start(label: impl Into<String>) -> Self {
        Progress::default().step(label)
    }

    pub fn relabel(&self, label: String) {
        self.bar.set_message(label);
    }

    /// Moves a download's bar. Without a terminal, each quarter gets a line.
    pub fn advance(&self, bytes: u64) {
        let quarter = |bytes: u64| bytes.saturating_mul(4) / self.bar.length().unwrap_or(1).max(1);
        let done = quarter(bytes);
        if self.progress.0.is_hidden() && done > quarter(self.bar.position()) && done < 4 {
            note(format!("{:>7}%  {}", done * 25, self.bar.message()));
        }
        self.bar.set_position(bytes);
    }

    pub fn finish(self) {
        self.end('✓');
    }

    pub fn fail(self) {
        self.end('✗');
    }

    /// Ends the line of something that goes on without this command.
    pub fn leave(self) {
        self.end('…');
    }

    fn end(self, mark: char) {
        let seconds = self.began.elapsed().as_secs_f32();
        let mut line = format!("{mark} {seconds:>5.1}s  {}", self.bar.message());
        if let Some((_, width)) = Term::stderr().size_checked() {
            line = truncate_str(&line, width.into(), "…").into();
        }
        self.bar.finish_and_clear();
        self.progress.line(line);
    }
}

/// How many objects of a long list have been dealt with. A short list shows nothing.
pub struct Tally(Option<Spinner>);

impl Tally {
    pub fn of(activity: &str, objects: usize) -> Self {
        const LONG: usize = 100;
        let bar = || {
            Progress::default().download(format!("{activity} {objects} objects"), objects as u64)
        };
        Self((objects >= LONG).then(bar))
    }

    pub fn count(&self) {
        if let Some(spinner) = &self.0 {
            spinner.advance(spinner.bar.position() + 1);
        }
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
