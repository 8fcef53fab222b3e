//! Collations: their names, their order, and their upper and lower case.

pub(crate) mod rules;

use std::fmt;
use std::sync::{Arc, LazyLock};

use alluvium_core::{Error, Result, did_you_mean};
use alluvium_syntax::Facet;
use icu_casemap::CaseMapper;
use icu_collator::options::{CaseLevel, CollatorOptions, Strength};
use icu_collator::{Collator, CollatorBorrowed};
use icu_locale_core::{LanguageIdentifier, Locale};
use itertools::Itertools;

/// The names that Spark knows, without their suffixes.
const NAMES: &str = "UTF8_BINARY UTF8_LCASE UNICODE af am ar ar_SAU as az be bg blo bn bo br bs bs_Cyrl ca ceb chr cs cy \
    da de de_AUT dsb dz ee el en en_USA eo es et fa fa_AFG ff ff_Adlm fi fil fo fr fr_CAN fy ga gl gu ha haw he he_ISR hi \
    hr hsb hu hy id id_IDN ig is it ja ka kk kk_Arab kl km kn ko kok ku ky lb lij lkt ln lo lt lv mk ml mn mr ms mt my nb \
    nb_NOR ne nl nn no nso om or pa pa_Guru pa_Guru_IND pl ps pt ro ru sa se si sk sl smn sq sr sr_Cyrl sr_Cyrl_BIH \
    sr_Cyrl_MNE sr_Cyrl_SRB sr_Latn sr_Latn_BIH sr_Latn_SRB st sv sw ta te th tk tn to tr ug uk ur uz vi wae wo xh yi yo \
    zh zh_Hans zh_Hans_CHN zh_Hans_SGP zh_Hant zh_Hant_HKG zh_Hant_MAC zh_Hant_TWN zu";

/// The countries whose order differs from that of their language.
const COUNTRIES: &[(&str, &str)] = &[("AFG", "AF"), ("AUT", "AT"), ("CAN", "CA")];

/// Letters and digits, which an apostrophe or a point between two letters does not part.
static WORD: LazyLock<Result<regex::Regex, regex::Error>> = LazyLock::new(|| {
    let joined = r"\p{L}(?:['’.:·]\p{L})+";
    regex::Regex::new(&format!(r"(?:{joined}|[\p{{L}}\p{{N}}])(?:{joined}|\w)*"))
});

#[derive(Clone)]
pub(crate) struct Collation {
    /// As Spark spells it.
    name: String,
    pub(crate) order: Order,
    language: LanguageIdentifier,
    /// Spaces at the end do not count.
    pub trims: bool,
}

#[derive(Clone)]
pub(crate) enum Order {
    Bytes,
    LowerCase,
    Unicode(Arc<CollatorBorrowed<'static>>),
}

impl Default for Collation {
    fn default() -> Self {
        Self {
            name: Self::DEFAULT.to_owned(),
            order: Order::Bytes,
            language: LanguageIdentifier::UNKNOWN,
            trims: false,
        }
    }
}

impl Collation {
    pub const DEFAULT: &str = "UTF8_BINARY";
    /// The name of what two collations of equal strength give.
    pub const UNDECIDED: &str = "null";
    /// Where all collations are.
    pub const SCHEMA: &str = "SYSTEM.BUILTIN.";

    pub fn of(facet: &Facet) -> Result<Self> {
        match facet {
            Facet::Collation { name, .. } if name == Self::UNDECIDED => {
                Err(Error::invalid("strings of different collations meet here").with_help("choose one with COLLATE"))
            }
            Facet::Collation { name, .. } => Self::named(name),
            _ => Ok(Self::default()),
        }
    }

    pub fn named(written: &str) -> Result<Self> {
        let unknown = || {
            Error::invalid(format!("there is no collation `{written}`"))
                .or_help(did_you_mean(written, NAMES.split(' ')))
        };
        let upper = written.to_ascii_uppercase();
        let mut words = upper.strip_prefix(Self::SCHEMA).unwrap_or(&upper).split('_').collect_vec();
        let mut suffixes = Vec::new();
        while let [_, .., suffix @ ("CS" | "CI" | "AS" | "AI" | "RTRIM")] = words[..] {
            suffixes.push(suffix);
            words.pop();
        }
        let base = words.join("_");
        let base = NAMES.split(' ').find(|name| name.eq_ignore_ascii_case(&base)).ok_or_else(unknown)?;
        let has = |suffix: &&str| suffixes.contains(suffix);
        let is_icu = !base.starts_with("UTF8");
        if !suffixes.iter().map(|suffix| &suffix[..1]).all_unique()
            || (!is_icu && suffixes.iter().any(|suffix| *suffix != "RTRIM"))
        {
            return Err(unknown());
        }
        let name = std::iter::once(base).chain(["CI", "AI", "RTRIM"].into_iter().filter(has)).join("_");
        let collation = Self { name, trims: has(&"RTRIM"), ..Self::default() };
        if !is_icu {
            return Ok(Self {
                order: if base == Self::DEFAULT { Order::Bytes } else { Order::LowerCase },
                ..collation
            });
        }
        let locale = locale(base).ok_or_else(unknown)?;
        let mut options = CollatorOptions::default();
        (options.strength, options.case_level) = match (has(&"CI"), has(&"AI")) {
            (false, false) => (Some(Strength::Tertiary), None),
            (true, false) => (Some(Strength::Secondary), None),
            (false, true) => (Some(Strength::Primary), Some(CaseLevel::On)),
            (true, true) => (Some(Strength::Primary), None),
        };
        let collator = Collator::try_new((&locale).into(), options).map_err(|_| unknown())?;
        Ok(Self { order: Order::Unicode(Arc::new(collator)), language: locale.id, ..collation })
    }

    pub fn facet(&self, is_explicit: bool) -> Facet {
        Facet::Collation { name: self.name.clone(), is_explicit }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_bytes(&self) -> bool {
        matches!(self.order, Order::Bytes)
    }

    pub fn is_unicode(&self) -> bool {
        matches!(self.order, Order::Unicode(_))
    }

    /// Whether it tells cases apart but not accents.
    pub fn minds_only_case(&self) -> bool {
        self.name.contains("_AI") && !self.name.contains("_CI")
    }

    pub fn trimmed<'t>(&self, text: &'t str) -> &'t str {
        if self.trims { text.trim_end_matches(' ') } else { text }
    }

    /// Text whose bytes have the order that the collation gives this text.
    pub fn key(&self, text: &str) -> String {
        let text = self.trimmed(text);
        match &self.order {
            Order::Bytes => text.to_owned(),
            Order::LowerCase if text.is_ascii() => text.to_ascii_lowercase(),
            Order::LowerCase => text.chars().flat_map(folded).collect(),
            Order::Unicode(collator) => {
                let mut key = Vec::new();
                let Ok(()) = collator.write_sort_key_to(text, &mut key);
                as_text(&key)
            }
        }
    }

    pub fn upper(&self, text: &str) -> String {
        match self.order {
            Order::Unicode(_) => CaseMapper::new().uppercase_to_string(text, &self.language).into_owned(),
            _ => text.to_uppercase(),
        }
    }

    pub fn lower(&self, text: &str) -> String {
        match self.order {
            Order::Unicode(_) => CaseMapper::new().lowercase_to_string(text, &self.language).into_owned(),
            _ => text.to_lowercase(),
        }
    }

    /// With each word in title case. By default only a space ends a word.
    pub fn capitalised(&self, text: &str) -> Result<String> {
        let title = |word: &str| {
            if word.is_ascii() && !self.is_unicode() {
                let (first, rest) = word.split_at(word.len().min(1));
                return first.to_ascii_uppercase() + &rest.to_ascii_lowercase();
            }
            let mut options = icu_casemap::options::TitlecaseOptions::default();
            options.leading_adjustment = Some(icu_casemap::options::LeadingAdjustment::None);
            // Spark does not take the Dutch `ij` for one letter.
            let language = Some(&self.language).filter(|id| id.language.as_str() != "nl");
            let language = language.cloned().unwrap_or(LanguageIdentifier::UNKNOWN);
            CaseMapper::new().titlecase_segment_with_only_case_data_to_string(word, &language, options).into_owned()
        };
        if self.is_bytes() {
            return Ok(text.split(' ').map(title).join(" "));
        }
        let words = WORD.as_ref().map_err(Clone::clone)?;
        Ok(words.replace_all(text, |word: &regex::Captures| title(&word[0])).into_owned())
    }
}

impl fmt::Debug for Collation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn locale(name: &str) -> Option<Locale> {
    let subtag = |word: &'_ str| match word {
        "UNICODE" => Some("und".to_owned()),
        _ if word.chars().all(|c| c.is_ascii_uppercase()) => {
            COUNTRIES.iter().find(|(long, _)| *long == word).map(|(_, short)| (*short).to_owned())
        }
        _ => Some(word.to_owned()),
    };
    name.split('_').filter_map(subtag).join("-").parse().ok()
}

/// A character as UTF8_LCASE sees it, whatever stands around it.
pub(crate) fn folded(c: char) -> impl Iterator<Item = char> {
    if c == 'ς' { 'σ' } else { c }.to_lowercase()
}

/// Bytes as text of the same order.
pub(crate) fn as_text(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| char::from(*byte)).collect()
}

/// Whether any string inside the type is not compared by its bytes.
pub(crate) fn is_collated(facet: &Facet) -> bool {
    facet.holds(&|facet| matches!(facet, Facet::Collation { name, .. } if name != Collation::DEFAULT))
}

/// Refuses a type with strings that cannot be compared.
pub(crate) fn check_collations(facet: &Facet) -> Result<()> {
    facet.try_map(&|facet| Collation::of(facet).map(|_| Facet::Plain)).map(drop)
}
