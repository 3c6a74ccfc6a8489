//! Which registries a job's images are in.

use super::Call;
use crate::image::parse_reference;

impl Call {
    /// The registry of every image, if they all have the same one. Images that are pinned already count too.
    pub fn only_registry(&self) -> Option<String> {
        let mut registries = self.found.keys().filter_map(|image| {
            let name = self.input.config.override_for(image).map_or(image, |entry| &entry.new_image);
            Some(parse_reference(name).ok()?.repository.registry().to_owned())
        });
        let first = registries.next()?;
        registries.all(|registry| registry == first).then_some(first)
    }
}
