//! Charts in SVG.
//!
//! A chart has no background and only middle tones, so that it can be lifted out of the report and
//! read on a light or a dark page. Every mark has its figure or its name beside it.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{Display, Write};

use super::table::figure;
use crate::html::HtmlEscaped;

const COLOURS: [&str; 10] = [
    "#3987e5", "#e0702f", "#1fa37a", "#c9569f", "#b89410", "#8f7be8", "#e0524f", "#2aa5bd",
    "#7d9c2e", "#9a8168",
];
const WIDTH: f64 = 760.0;
/// Where the plot begins, below the title and the key.
const TOP: f64 = 56.0;
/// From one line of text to the next.
const PITCH: f64 = 16.0;

/// A value, and what to write after it.
pub type Mark = Option<(f64, String)>;

/// A value for each server under each load.
pub struct Chart {
    pub title: String,
    pub loads: Vec<String>,
    pub servers: Vec<(String, Vec<Mark>)>,
}

/// `152k` for 152,000.
fn brief(number: f64) -> String {
    let (number, suffix) = match number {
        999_500.0.. => (number / 1e6, "M"),
        999.5.. => (number / 1e3, "k"),
        _ => (number, ""),
    };
    let digits = figure(number);
    let is_whole = !digits.contains('.');
    let digits =
        if is_whole { &digits } else { digits.trim_end_matches('0').trim_end_matches('.') };
    format!("{digits}{suffix}")
}

/// `3.2 s` for 3,200,000 microseconds.
fn brief_time(microseconds: f64) -> String {
    let number = brief(microseconds);
    let in_unit = |suffix, unit| Some(format!("{} {unit}", number.strip_suffix(suffix)?));
    in_unit('M', "s").or(in_unit('k', "ms")).unwrap_or(format!("{number} µs"))
}

/// The values at the grid lines, from the first to the last of an axis.
struct Axis {
    ticks: Vec<f64>,
    is_logarithmic: bool,
}

impl Axis {
    fn new(values: impl Iterator<Item = f64> + Clone, is_logarithmic: bool) -> Self {
        let least = values.clone().fold(1e12, f64::min);
        let most = values.fold(0.01, f64::max);
        let powers = || core::iter::successors(Some(0.001), |power| Some(power * 10.0)).take(18);
        let ticks = if is_logarithmic {
            powers().filter(|power| power * 10.0 > least.min(most) && power / 10.0 < most).collect()
        } else {
            let mut steps = powers().flat_map(|power| [power, 2.0 * power, 5.0 * power]);
            let step = steps.find(|step| step * 6.0 >= most).unwrap_or(most);
            (0..=6).map(|nth| f64::from(nth) * step).filter(|tick| tick - step < most).collect()
        };
        Self { ticks, is_logarithmic }
    }

    /// From 0 to 1. `core` has no logarithm, but a float's bits are one, to a tenth of a doubling.
    fn place(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.is_logarithmic { value.to_bits() as f64 } else { value };
        let first = scale(self.ticks[0]);
        let last = scale(self.ticks[self.ticks.len() - 1]);
        ((scale(value) - first) / (last - first).max(1e-9)).max(0.0)
    }
}

/// An SVG document being written.
struct Canvas(String);

impl Canvas {
    fn new(title: &str, height: f64) -> Self {
        let mut canvas = Self(format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' role='img' \
             color='#7a828e' font-family='system-ui,sans-serif' font-size='13'><title>{}</title>\n",
            HtmlEscaped(title)
        ));
        canvas.text((0.0, 14.0), "font-size='15' font-weight='600'", "currentColor", title);
        canvas
    }

    fn add(&mut self, element: impl Display) {
        let _ = writeln!(self.0, "<{element}/>");
    }

    /// `y` is the middle of the letters.
    fn text(&mut self, (x, y): (f64, f64), style: &str, colour: &str, text: &str) {
        let y = y + 4.5;
        let text = HtmlEscaped(text);
        let _ =
            writeln!(self.0, "<text x='{x:.1}' y='{y:.1}' fill='{colour}' {style}>{text}</text>");
    }

    fn label(&mut self, at: (f64, f64), anchor: &str, text: &str) {
        self.text(at, &format!("text-anchor='{anchor}'"), "currentColor", text);
    }

    fn rule(&mut self, (x, y): (f64, f64), (to_x, to_y): (f64, f64)) {
        let style = "stroke='currentColor' opacity='.2'";
        self.add(format_args!("path d='M{x:.1} {y:.1}L{to_x:.1} {to_y:.1}' {style}"));
    }

    fn dot(&mut self, (x, y): (f64, f64), colour: &str) {
        self.add(format_args!("circle cx='{x:.1}' cy='{y:.1}' r='4' fill='{colour}'"));
    }

    fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

impl Chart {
    fn axis(&self, is_logarithmic: bool) -> Axis {
        let marks = self.servers.iter().flat_map(|(_, marks)| marks.iter().flatten());
        Axis::new(marks.map(|mark| mark.0), is_logarithmic)
    }

    /// A band for each server, with a bar for each load.
    pub fn bars(&self) -> String {
        self.bands(false, brief)
    }

    /// For times in microseconds, which can differ a thousandfold. A logarithmic axis has no zero
    /// for a bar to start from, so each is a dot.
    pub fn times(&self) -> String {
        self.bands(true, brief_time)
    }

    fn bands(&self, is_logarithmic: bool, show: fn(f64) -> String) -> String {
        const KEYS_PER_LINE: usize = 4;
        let longest_name = self.servers.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let left = 15.0 + 8.0 * longest_name.max(12) as f64;
        let axis = self.axis(is_logarithmic);
        let span = WIDTH - left - 165.0;
        let band = PITCH * self.loads.len() as f64 + 10.0;
        let key_y = |nth: usize| TOP + PITCH * ((nth / KEYS_PER_LINE) as f64 - 1.0);
        let plot_top = key_y(self.loads.len().saturating_sub(1)) + PITCH;
        let bottom = plot_top + band * self.servers.len() as f64;
        let mut canvas = Canvas::new(&self.title, bottom + 24.0);
        for (nth, (load, colour)) in self.loads.iter().zip(COLOURS.iter().cycle()).enumerate() {
            let x = left + 135.0 * (nth % KEYS_PER_LINE) as f64;
            canvas.dot((x + 4.0, key_y(nth)), colour);
            canvas.label((x + 13.0, key_y(nth)), "start", load);
        }
        for &tick in &axis.ticks {
            let x = left + span * axis.place(tick);
            canvas.rule((x, plot_top), (x, bottom));
            canvas.label((x, bottom + 12.0), "middle", &show(tick));
        }
        for (nth, (server, marks)) in self.servers.iter().enumerate() {
            let top = plot_top + band * nth as f64;
            canvas.label((left - 10.0, top + band / 2.0), "end", server);
            if is_logarithmic {
                canvas.rule((left, top + band), (left + span, top + band));
            }
            for (nth, (mark, colour)) in marks.iter().zip(COLOURS.iter().cycle()).enumerate() {
                let y = top + 5.0 + PITCH * (nth as f64 + 0.5);
                let Some((value, remark)) = mark else {
                    canvas.text((left + 8.0, y), "font-size='12'", colour, "no score");
                    continue;
                };
                let length = span * axis.place(*value);
                if is_logarithmic {
                    canvas.dot((left + length, y), colour);
                } else {
                    let y = y - 6.5;
                    let length = length.max(1.5);
                    canvas.add(format_args!(
                        "rect x='{left}' y='{y:.1}' width='{length:.1}' height='13' fill='{colour}'"
                    ));
                }
                let text = show(*value) + remark;
                canvas.text((left + length + 8.0, y), "font-size='12'", "currentColor", &text);
            }
        }
        canvas.finish()
    }

    /// A line for each server, across the loads. A cross ends one that cannot take the next load.
    pub fn lines(&self, across: &str) -> String {
        const LEFT: f64 = 48.0;
        const SPAN: f64 = 540.0;
        const BOTTOM: f64 = 350.0;
        let axis = self.axis(false);
        let mut canvas = Canvas::new(&self.title, BOTTOM + 50.0);
        let x = |nth: usize| LEFT + SPAN * nth as f64 / (self.loads.len().max(2) - 1) as f64;
        let y = |value| BOTTOM - (BOTTOM - TOP + 12.0) * axis.place(value);
        for &tick in &axis.ticks {
            canvas.rule((LEFT, y(tick)), (LEFT + SPAN, y(tick)));
            canvas.label((LEFT - 10.0, y(tick)), "end", &brief(tick));
        }
        for (nth, load) in self.loads.iter().enumerate() {
            canvas.label((x(nth), BOTTOM + 16.0), "middle", load);
        }
        canvas.label((LEFT + SPAN / 2.0, BOTTOM + 38.0), "middle", across);

        let mut names = Vec::new();
        for ((server, marks), colour) in self.servers.iter().zip(COLOURS.iter().cycle()) {
            let values: Vec<_> = marks.iter().map_while(Option::as_ref).collect();
            let Some(&&(last, ref remark)) = values.last() else { continue };
            let mut points = String::new();
            for (nth, &&(value, _)) in values.iter().enumerate() {
                let _ = write!(points, "{:.1},{:.1} ", x(nth), y(value));
                canvas.dot((x(nth), y(value)), colour);
            }
            let stroke = format!("fill='none' stroke='{colour}' stroke-width='2.5'");
            canvas.add(format_args!("polyline points='{}' {stroke}", points.trim_end()));
            let mut name = format!("{server} {}{remark}", brief(last));
            if values.len() < marks.len() {
                let x = x(values.len() - 1) - 8.0;
                let y = y(last) - 8.0;
                canvas.add(format_args!("path d='M{x:.1} {y:.1}l16 16m0-16l-16 16' {stroke}"));
                name = format!("{server} ends at \u{d7}");
            }
            names.push((y(last), name, colour));
        }
        // Each name is at its line's height, or else clear of the one below with room for the rest.
        names.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut lowest = BOTTOM;
        for (above, (y, name, colour)) in names.into_iter().enumerate().rev() {
            let y = y.min(lowest).max(PITCH * (above + 1) as f64);
            canvas.text((LEFT + SPAN + 14.0, y), "font-weight='600'", colour, &name);
            lowest = y - PITCH;
        }
        canvas.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits() {
        let figures = [0.0, 0.25, 100.0, 999.7, 1500.0, 152_345.0, 999_999.0].map(brief);
        assert_eq!(figures, ["0", "0.25", "100", "1k", "1.5k", "152k", "1M"]);
        assert_eq!([42.0, 1490.0, 3.23e6].map(brief_time), ["42 µs", "1.49 ms", "3.23 s"]);
    }

    #[test]
    fn every_value_lies_on_its_axis_in_order() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let mut values = [(); 3].map(|()| (random.u32(..) >> random.u32(..32)) as f64 / 100.0);
            values.sort_by(f64::total_cmp);
            let places = values.map(|value| Axis::new(values.into_iter(), false).place(value));
            let logarithms = values.map(|value| Axis::new(values.into_iter(), true).place(value));
            for places in [places, logarithms] {
                assert!(places.is_sorted() && places[0] >= 0.0 && places[2] <= 1.001, "{values:?}");
            }
        }
    }
}
