//! The words of a template whose result depends on their arguments alone.
//!
//! A name that is not here counts as impure, so one from a newer helm does too. Left out on purpose: chance, dates and
//! times, certificates and keys, password hashes, encryption, DNS and `lookup`.

use std::collections::HashSet;
use std::sync::LazyLock;

const GO: &str = "if else end range with define template block break continue nil true false and or not eq ne lt le gt \
    ge len index slice print printf println html js urlquery";
const HELM: &str = "include required fail toYaml mustToYaml toYamlPretty fromYaml fromYamlArray toJson mustToJson \
    toPrettyJson mustToPrettyJson toRawJson mustToRawJson fromJson mustFromJson fromJsonArray toToml fromToml";
const TEXT: &str = "abbrev abbrevboth camelcase cat contains hasPrefix hasSuffix indent initials join kebabcase lower \
    nindent nospace plural quote repeat replace snakecase sortAlpha split splitList splitn squote substr swapcase title \
    toString toStrings trim trimAll trimall trimPrefix trimSuffix trunc untitle upper wrap wrapWith regexFind \
    regexFindAll regexMatch regexQuoteMeta regexReplaceAll regexReplaceAllLiteral regexSplit mustRegexFind \
    mustRegexFindAll mustRegexMatch mustRegexReplaceAll mustRegexReplaceAllLiteral mustRegexSplit b64enc b32enc sha1sum \
    sha256sum sha512sum adler32sum base dir ext clean isAbs osBase osDir osExt osClean osIsAbs urlParse urlJoin semver \
    semverCompare";
const NUMBERS: &str = "add add1 add1f addf atoi biggest ceil div divf duration float64 floor int int64 max maxf min minf \
    mod mul mulf round seq sub subf toDecimal until untilStep";
const COLLECTIONS: &str = "all any append chunk coalesce compact concat deepCopy deepEqual default dict dig empty first \
    get has hasKey initial kindIs kindOf last list merge mergeOverwrite omit pick pluck prepend push rest reverse set \
    ternary tuple typeIs typeIsLike typeOf uniq unset without mustAppend mustChunk mustCompact mustDeepCopy mustFirst \
    mustHas mustInitial mustLast mustMerge mustMergeOverwrite mustPrepend mustPush mustRest mustReverse mustSlice \
    mustUniq mustWithout";

pub fn is_pure(name: &str) -> bool {
    static PURE: LazyLock<HashSet<&str>> =
        LazyLock::new(|| [GO, HELM, TEXT, NUMBERS, COLLECTIONS].iter().flat_map(|names| names.split(' ')).collect());
    PURE.contains(name)
}
