//! A map as one HTML page to explore. It opens from disk, and asks nothing of the network.
//!
//! Every number is worked out here. The script in `web` only looks them up and draws them.

mod contents;
mod gather;
mod options;
mod sample;
mod thumbnails;

use std::io::{self, Write};

pub use self::options::PageOptions;
pub use self::thumbnails::Image;
use crate::error::Result;
use crate::interference::{Map, Order, Picture, Request, Views};
use crate::labels::Labels;

const TEMPLATE: &str = include_str!("web/page.html");
const STYLE: &str = include_str!("web/page.css");

/// Each file's first comments name what it takes from the others, and what it gives them.
const SCRIPT: &str = concat!(
    include_str!("web/data.js"),
    include_str!("web/elements.js"),
    include_str!("web/colours.js"),
    include_str!("web/heatmap.js"),
    include_str!("web/points.js"),
    include_str!("web/pairs.js"),
    include_str!("web/plane.js"),
    include_str!("web/main.js"),
);

/// The most blocks on a side of a large map.
const BLOCKS: usize = 1024;

/// A page for exploring a map. It holds some of the map's points.
#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// As JSON that can stand within a script element.
    contents: String,
}

impl Page {
    /// The points are in their grid's order, or else by class, or else by similarity. With labels, it lists the suspects.
    pub fn new(map: &Map, options: &PageOptions) -> Result<Self> {
        let labels = options.labels.map(|labels| labels.of_rows(map.dim().0, map.rows_per_point())).transpose()?;
        let by_class = labels.as_ref().map(Labels::order);
        let rows = match (options.grid, &by_class) {
            (Some(_), _) => Order::Given,
            (None, Some(order)) => Order::Listed(order),
            (None, None) => Order::Similar,
        };
        let picture = options.plane().is_none().then_some(Picture { pixels: BLOCKS, rows, columns: Order::Similar });
        let suspects = options.labels.filter(|_| map.is_one_set() && map.rows_per_point() == 1);
        let request = Request { measure: options.measure, report: true, picture, suspects, ..Request::default() };
        Self::of_views(map, &map.views(&request)?, options)
    }

    /// From views that the map has given already: a report and, unless the points make up a plane, a picture.
    pub(crate) fn of_views(map: &Map, views: &Views, options: &PageOptions) -> Result<Self> {
        let contents = serde_json::to_string(&gather::contents(map, views, options)?).map_err(io::Error::from)?;
        // Only a string can hold this sign. Without it, no label can end the element.
        Ok(Self { contents: contents.replace('<', "\\u003c") })
    }

    /// Writes the HTML.
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let (head, tail) = TEMPLATE.split_once("{data}").expect("the template has a place for the contents");
        let parts = [&head.replace("{style}", STYLE), &self.contents, &tail.replace("{script}", SCRIPT)];
        Ok(parts.into_iter().try_for_each(|part| out.write_all(part.as_bytes()))?)
    }
}
