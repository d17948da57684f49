//! What a case must have for a bug to show.

use crate::edit::Edit;
use crate::features::{Feature, Features, of_isa, of_padded_axes};
use crate::judge::Subject;
use crate::run::{Repro, Target};
use convict_core::{Attr, DType, Dynamic, Isa, Neighbour};
use std::sync::Arc;

convict_core::named_enum! {
    /// The words of a trigger besides its features: mostly what the case must lack, and remainders.
    /// Known lists store the names.
    pub enum Qualifier {
        Large = "large tensor",
        EmptyInput = "empty input",
        PadOverHalf = "pad over half the kernel",
        ScaledBefore = "Mul or Add before",
        ScaledAfter = "Mul or Add after",
        ChannelMultiple = "channels a multiple of 4",
        OneAxis = "one spatial axis",
        OneImage = "batch of 1",
        OneChannel = "one channel",
        ChannelRemainder = "channels not a multiple of 4",
        FilterRemainder = "filters not a multiple of 4",
        WidthRemainder = "width not a multiple of 4",
        NoBias = "no bias",
        NoIndices = "no Indices",
        StridesAbsent = "strides absent",
        DilationsAbsent = "dilations absent",
        PadsAbsent = "pads absent",
        KernelShapeAbsent = "kernel_shape absent",
        Float32 = "float32",
        StaticShape = "static shape",
        WholeIsa = "an instruction set beyond AVX2, such as VNNI",
    }
}

impl Qualifier {
    fn holds_for(self, subject: &Subject) -> bool {
        // They are about one node.
        let (Subject { case, oracle: Ok(oracle), .. }, None) = (subject, &subject.case.network) else { return false };
        let (plan, absent) = (&oracle.node.plan, |attr| !case.node.attrs.contains_key(&attr));
        // A convolution's kernel works on one group at a time.
        let (groups, channels) = (case.node.group(), plan.channels / case.node.group());
        match self {
            Self::Large => plan.is_large(),
            Self::EmptyInput => plan.inputs() == 0,
            Self::PadOverHalf => plan.axes.iter().any(|axis| 2 * axis.pad_begin.max(axis.pad_end) > axis.kernel),
            Self::ScaledBefore => case.before.iter().any(Neighbour::is_mul_or_add),
            Self::ScaledAfter => case.after.iter().any(Neighbour::is_mul_or_add),
            Self::ChannelMultiple => channels % 4 == 0,
            Self::OneAxis => case.rank() == 1,
            Self::OneImage => plan.batch == 1,
            Self::OneChannel => plan.channels == 1,
            Self::ChannelRemainder => channels % 4 != 0,
            Self::FilterRemainder => plan.filters / groups % 4 != 0,
            Self::WidthRemainder => plan.axes.last().is_some_and(|axis| axis.size % 4 != 0),
            Self::NoBias => case.node.bias.is_none(),
            Self::NoIndices => !case.node.indices,
            Self::StridesAbsent => absent(Attr::Strides),
            Self::DilationsAbsent => absent(Attr::Dilations),
            Self::PadsAbsent => absent(Attr::Pads),
            Self::KernelShapeAbsent => absent(Attr::KernelShape),
            Self::Float32 => case.dtype == DType::F32,
            Self::StaticShape => case.dynamic == Dynamic::None,
            Self::WholeIsa => case.quantisation.is_some() && case.isa < Isa::Avx2,
        }
    }

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    Feature(Feature),
    Qualifier(Qualifier),
}

impl From<Feature> for Word {
    fn from(feature: Feature) -> Self {
        Self::Feature(feature)
    }
}

impl From<Qualifier> for Word {
    fn from(qualifier: Qualifier) -> Self {
        Self::Qualifier(qualifier)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Trigger {
    /// With those that go without saying, as far as its case has them.
    pub features: Features,
    /// The features that another case must have.
    required: Features,
    qualifiers: u32,
}

impl Trigger {
    /// Every word that holds for a case.
    pub fn of(subject: &Subject) -> Self {
        let (features, qualifiers) = (subject.profile.all, Qualifier::ALL.iter().filter(|one| one.holds_for(subject)));
        let qualifiers = qualifiers.fold(0, |bits, qualifier| bits | qualifier.bit());
        Self { features, required: features, qualifiers }
    }

    /// Every word that holds for the cases of `repro` as `target` meets them. A Pad before a node counts as its padding
    /// too, and the instruction set is the one that really runs.
    pub fn resolved(repro: &Repro, target: &Target) -> Self {
        let (own, features) = (Self::of(&repro.subject), |one: &Arc<Subject>| {
            one.profile.all
                | one.oracle.as_ref().map_or(Features::default(), |own| of_padded_axes(&one.case, &own.node.plan))
        });
        let all = repro.members().map(features).fold(Features::default(), |all, own| all | own);
        let features = (all - of_isa(Isa::Sse41, true)) | target.isa_features(repro.case());
        Self { features, required: features, ..own }
    }

    /// Some features of a case that has `all`.
    pub fn of_features(features: Features, all: Features) -> Self {
        let required = features.essential();
        Self { features: required | required.widened() & all, required, ..Self::default() }
    }

    /// The trigger that `names` state. Other names are passed over.
    pub fn named(names: &[String]) -> Self {
        let qualifiers = names.iter().filter_map(|name| Qualifier::named(name));
        qualifiers.fold(Self::of_features(Features::named(names), Features::default()), Self::with)
    }

    pub fn with(self, qualifier: Qualifier) -> Self {
        Self { qualifiers: self.qualifiers | qualifier.bit(), ..self }
    }

    pub fn has(&self, word: Word) -> bool {
        match word {
            Word::Feature(feature) => self.features.has(feature),
            Word::Qualifier(qualifier) => self.qualifiers & qualifier.bit() != 0,
        }
    }

    /// Whether `other` has all of these words.
    pub fn is_in(&self, other: &Self) -> bool {
        other.features.includes(self.required) && self.qualifiers & !other.qualifiers == 0
    }

    pub fn in_common(&self, other: &Self) -> Self {
        let features = self.features & other.features;
        Self { qualifiers: self.qualifiers & other.qualifiers, ..Self::of_features(features, features) }
    }

    pub fn qualifiers(&self) -> impl Iterator<Item = Qualifier> + use<> {
        let bits = self.qualifiers;
        Qualifier::ALL.iter().copied().filter(move |qualifier| bits & qualifier.bit() != 0)
    }

    pub fn words(&self) -> impl Iterator<Item = Word> + use<> {
        self.required.iter().map(Word::from).chain(self.qualifiers().map(Word::from))
    }

    pub fn names(&self) -> Vec<String> {
        let (large, others): (Vec<_>, Vec<_>) = self.qualifiers().partition(|&one| one == Qualifier::Large);
        let names = |qualifiers: Vec<Qualifier>| qualifiers.iter().map(Qualifier::to_string).collect();
        [names(large), self.required.names(), names(others)].concat()
    }
}
