//! The options that a message may name as the way out, and how a front end gives them its own names.

use std::fmt;

/// An option that an error or a note may name. It is displayed as the Rust library spells it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each is the field or the method that it displays as")]
pub enum Setting {
    OutputActivation,
    HiddenActivation,
    Part,
    AsExported,
    SavedOptimizer,
    GivenStepSizes,
    HeaderRow,
    TextEncoding,
    IgnoredColumns,
    InputRanges,
    ProtectedPoints,
    OneOutput,
    Sketch,
    MemoryLimit,
    ImageShape,
}

impl Setting {
    const ALL: [Self; 15] = [
        Self::OutputActivation,
        Self::HiddenActivation,
        Self::Part,
        Self::AsExported,
        Self::SavedOptimizer,
        Self::GivenStepSizes,
        Self::HeaderRow,
        Self::TextEncoding,
        Self::IgnoredColumns,
        Self::InputRanges,
        Self::ProtectedPoints,
        Self::OneOutput,
        Self::Sketch,
        Self::MemoryLimit,
        Self::ImageShape,
    ];

    /// A message, with each setting in it spelled as a command or another language does.
    pub fn respell(message: &str, spelling: impl Fn(Self) -> &'static str) -> String {
        Self::ALL
            .into_iter()
            .fold(message.into(), |text, setting| text.replace(&setting.to_string(), spelling(setting)))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutputActivation => "`LoadOptions::output_activation`",
            Self::HiddenActivation => "`LoadOptions::activation`",
            Self::Part => "`LoadOptions::part`",
            Self::AsExported => "`LoadOptions::as_exported`",
            Self::SavedOptimizer => "`Model::saved_step_sizes`",
            Self::GivenStepSizes => "`Selection::step_sizes`",
            Self::HeaderRow => "`TableOptions::header`",
            Self::TextEncoding => "`TableOptions::encoding`",
            Self::IgnoredColumns => "`TableOptions::ignore`",
            Self::InputRanges => "`LearnOptions::ranges`",
            Self::ProtectedPoints => "`LearnOptions::protect`",
            Self::OneOutput => "`Selection::outputs`",
            Self::Sketch => "`Engine::sketched`",
            Self::MemoryLimit => "`Limits::memory`",
            Self::ImageShape => "`ClassifierOptions::image`",
        })
    }
}
