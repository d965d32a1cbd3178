//! Rules and scopes as CEL, so that the API server calls the webhook only for guarded changes.
//!
//! Each expression is true whenever its twin in Rust is, and where CEL allows it only then.

use crate::{
    api::Tool,
    cel::{LONGEST_LOOP, SUBRESOURCE, TERMINATING, USER, all, any, fits, list, not, quote},
    json::{FieldPath, PathStep},
    names::{COLLECTORS, SERVICE_ACCOUNT},
    policy::{Rule, Scope, Selector, platform::PLATFORMS},
    review::Operation,
};

/// Lists are compared item by item, which costs the square of their length.
const MOST_COMPARED: usize = 30;
/// The longest expression for one rule or one scope, so that any match condition stays quick to compile.
pub(crate) const LONGEST_PART: usize = 16_000;

/// The twin of `Rule::fires`.
pub(crate) fn fires(rule: &Rule) -> String {
    let ways = [(true, rule.subresource.as_str()), (rule.reaches_status(), "status"), (rule.reaches_scale(), "scale")];
    let by_operation = rule.operations.iter().map(|operation| {
        let collects = format!("{USER} in {} || {TERMINATING}", list(COLLECTORS));
        let not_collected = if *operation == Operation::Delete { not(collects) } else { "true".into() };
        all([format!("request.operation == '{}'", operation.as_str()), not_collected, changes(rule, *operation)])
    });
    let having = rule.having.iter().flat_map(|path| ["object", "oldObject"].map(|root| present(path, root)));
    all([
        format!("{SUBRESOURCE} in {}", list(ways.iter().filter(|(open, _)| *open).map(|(_, name)| name))),
        any(by_operation),
        if rule.having.is_empty() { "true".into() } else { any(having) },
        not(any(rule.except_users.iter().map(|pattern| fits(pattern, USER)))),
        not(any(rule.except_terminating.then(|| TERMINATING.to_owned()))),
        selects(&rule.selector),
        all(rule.tool.map(Tool::has_rules_for_cel)),
    ])
}

fn changes(rule: &Rule, operation: Operation) -> String {
    if rule.fields.is_empty() {
        let differs = |a, b| format!("{a}.exists(k, k != 'metadata' && k != 'status' && {a}[?k] != {b}[?k])");
        return match operation {
            Operation::Update => any([differs("object", "oldObject"), differs("oldObject", "object")]),
            _ => "true".into(),
        };
    }
    any(rule.fields.iter().map(|path| {
        let moved = match operation {
            Operation::Create => present(path, "object"),
            Operation::Update => differs(path),
            Operation::Delete => present(path, "oldObject"),
        };
        let moved = all([moved, gains(path, &rule.gains)]);
        if path.keys().is_none() {
            return moved;
        }
        let (old, new) = (walk("oldObject", &path.0).0, walk("object", &path.0).0);
        let (before, after) = (format!("dyn({old}.orValue(0))"), format!("dyn({new}.orValue(0))"));
        let lower = format!("(type({before}) != int || type({after}) != int || {after} < {before})");
        all([moved, among(&old, &rule.from), among(&new, &rule.to), if rule.decrease { lower } else { "true".into() }])
    }))
}

/// Whether the path finds one of `values` in the new object and not in the old one.
fn gains(path: &FieldPath, values: &[String]) -> String {
    if values.is_empty() {
        return "true".into();
    }
    let (old, rest) = walk("oldObject", &path.0);
    let (new, _) = walk("object", &path.0);
    let gains_any = |has: &dyn Fn(&str, &[String]) -> String, old: &str, new: &str| {
        any(values.chunks(1).map(|one| all([has(new, one), not(has(old, one))])))
    };
    match rest {
        [] => gains_any(&among, &old, &new),
        [PathStep::Each, inner @ ..] if inner.iter().all(|step| matches!(step, PathStep::Key(_))) => {
            let [old, new] = [old, new].map(|value| format!("dyn({value}.orValue([]))"));
            let has = |list: &str, one: &[String]| format!("{list}.exists(x, {})", among(&in_item(inner), one));
            any([unwieldy(&old, "list"), unwieldy(&new, "list"), gains_any(&has, &old, &new)])
        }
        _ => "true".into(),
    }
}

/// Follows the leading keys of `steps` from an object. Gives the optional value there, and the steps that are left.
fn walk<'a>(root: &str, steps: &'a [PathStep]) -> (String, &'a [PathStep]) {
    // The short form is an error on a list, so it is used only on what is always a map.
    let plain =
        |key: &str| key.bytes().all(|b| b.is_ascii_alphabetic()) && !["", "in", "null", "true", "false"].contains(&key);
    match steps {
        [PathStep::Key(top), PathStep::Key(key), rest @ ..] if ["spec", "metadata"].contains(&top.as_str()) => {
            let field = if plain(key) { format!(".?{key}") } else { format!("[?{}]", quote(key)) };
            descend(format!("{root}.?{top}{field}"), rest)
        }
        _ => descend(format!("optional.of({root})"), steps),
    }
}

/// The same from an optional value of any type.
fn descend(mut value: String, mut steps: &[PathStep]) -> (String, &[PathStep]) {
    while let [PathStep::Key(key), rest @ ..] = steps {
        value += &format!(".optFlatMap(v, type(v) == map ? dyn(v)[?{}] : optional.none())", quote(key));
        steps = rest;
    }
    (value, steps)
}

fn in_item(steps: &[PathStep]) -> String {
    descend("optional.of(x)".into(), steps).0
}

fn differs(path: &FieldPath) -> String {
    let ((old, rest), (new, _)) = (walk("oldObject", &path.0), walk("object", &path.0));
    let whole = format!("{new} != {old}");
    let (kind, empty) = if matches!(rest, [PathStep::Prefix(_)]) { ("map", "{}") } else { ("list", "[]") };
    let (old, new) = (format!("dyn({old}.orValue({empty}))"), format!("dyn({new}.orValue({empty}))"));
    let closer = match rest {
        [] => return whole,
        [PathStep::Prefix(prefix)] => {
            let side = |a, b| format!("{a}.exists(k, k.startsWith({}) && {a}[?k] != {b}[?k])", quote(prefix));
            any([side(&new, &old), side(&old, &new)])
        }
        [_, inner @ ..] => format!("{new}.map(x, {item}) != {old}.map(x, {item})", item = in_item(inner)),
    };
    all([whole, any([unwieldy(&old, kind), unwieldy(&new, kind), closer])])
}

fn present(path: &FieldPath, root: &str) -> String {
    let (value, rest) = walk(root, &path.0);
    let inside = format!("dyn({value}.value())");
    let closer = match rest {
        [PathStep::Prefix(prefix)] => {
            any([unwieldy(&inside, "map"), format!("{inside}.exists(k, k.startsWith({}))", quote(prefix))])
        }
        [PathStep::Each, inner @ ..] if matches!(inner.first(), Some(PathStep::Key(_))) => {
            any([unwieldy(&inside, "list"), format!("{inside}.exists(x, {}.hasValue())", in_item(inner))])
        }
        _ => "true".into(),
    };
    all([format!("{value}.hasValue()"), closer])
}

fn unwieldy(value: &str, kind: &str) -> String {
    format!("type({value}) != {kind} || size({value}) > {LONGEST_LOOP}")
}

fn among(value: &str, values: &[String]) -> String {
    if values.is_empty() {
        return "true".into();
    }
    let spellings = values.iter().flat_map(|text| {
        let typed = match serde_json::from_str::<serde_json::Value>(text) {
            Ok(serde_json::Value::Bool(flag)) => Some(flag.to_string()),
            Ok(serde_json::Value::Number(number)) => Some(
                number
                    .as_i64()
                    .map_or_else(|| format!("{:e}", number.as_f64().unwrap_or_default()), |whole| whole.to_string()),
            ),
            _ => text.is_empty().then(|| "null".to_owned()),
        };
        [Some(quote(text)), typed].into_iter().flatten().map(|literal| format!("dyn({literal})"))
    });
    format!("dyn({value}.orValue('')) in [{}]", spellings.collect::<Vec<_>>().join(", "))
}

/// Whether the expression `namespace` is one of `names`, or fits one that has a `*`.
pub(super) fn is_listed<'a>(namespace: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let (patterns, plain): (Vec<&str>, Vec<&str>) = names.into_iter().partition(|name| name.contains('*'));
    let fitted = any(patterns.iter().map(|pattern| fits(pattern, namespace)));
    let named = if plain.is_empty() { "false".into() } else { format!("{namespace} in {}", list(plain)) };
    any([named, all([format!("{namespace} != 'kube-system'"), fitted])])
}

/// The twin of `Selector::matches`.
pub(crate) fn matches(selector: &Selector, root: &str) -> String {
    all(selector.0.iter().map(|wanted| {
        let label = format!("{root}.?metadata.?labels[?{}]", quote(&wanted.key));
        // No label has the value "!".
        let has = if wanted.values.is_empty() {
            format!("{label}.hasValue()")
        } else {
            format!("{label}.orValue('!') in {}", list(&wanted.values))
        };
        if wanted.negated { not(has) } else { has }
    }))
}

/// The twin of `scope::selects`.
pub(crate) fn selects(selector: &Selector) -> String {
    if selector.is_empty() {
        return "true".into();
    }
    let side = |root| all([format!("{root} != null"), matches(selector, root)]);
    any([format!("!({SUBRESOURCE} in ['', 'status'])"), side("object"), side("oldObject")])
}

/// The twin of `scope::sheds`, for an update.
pub(crate) fn sheds(selector: &Selector) -> String {
    all([matches(selector, "oldObject"), not(matches(selector, "object"))])
}

pub(crate) fn is_update_of_labelled() -> String {
    format!("request.operation == 'UPDATE' && {SUBRESOURCE} in ['', 'status']")
}

/// The negation of `Scope::exempts_in`.
pub(crate) fn binds(scope: &Scope) -> String {
    let in_group = any(scope.exempt_groups.iter().map(|pattern| fits(pattern, "g")));
    let groups = (in_group != "false").then(|| format!("request.userInfo.?groups.orValue([]).exists(g, {in_group})"));
    let platform = (!scope.lists_namespaces()).then(is_platform_upkeep);
    not(any(scope.exempt_users.iter().map(|pattern| fits(pattern, USER)).chain(groups).chain(platform)))
}

/// The twin of `platform::is_upkeep`. One regular expression compiles faster than a test for each name.
fn is_platform_upkeep() -> String {
    let each = PLATFORMS.iter().map(|patterns| {
        let namespace = patterns.join("|").replace('*', "[^:]*");
        format!("({namespace}):{SERVICE_ACCOUNT}({namespace}):")
    });
    let expression = format!("^({})", each.collect::<Vec<_>>().join("|"));
    format!("(request.?namespace.orValue('') + ':' + {USER}).matches({})", quote(&expression))
}

/// The length of the longest expression that is made from a scope, its list of namespaces aside.
pub(crate) fn longest_part(scope: &Scope) -> usize {
    binds(scope).len() + selects(&scope.object_selector).len().max(sheds(&scope.namespace_selector).len())
}

/// Since Kubernetes 1.37, two pod templates are equal in CEL if they differ only in how a quantity is spelt, as `1Gi`
/// and `1073741824` do. A StatefulSet replaces its pods all the same, so quantities are compared as text too.
pub(super) fn respells_a_quantity() -> String {
    let in_items = |lists: &[&str], differs: &str| {
        let [old, new] =
            ["oldObject", "object"].map(|root| format!("dyn({root}.?spec.?template.?spec[?l].orValue([]))"));
        let has_item = format!("{new}.exists(n, {old}.exists(o, o.?name == n.?name && {differs}))");
        format!("{}.exists(l, size({new}) <= {MOST_COMPARED} && {has_item})", list(lists))
    };
    let resources = "['limits', 'requests'].exists(p, dyn(n.?resources[?p].orValue({})).exists(k, \
                     string(n.resources[p][k]) != string(o.?resources[?p][?k].orValue(''))))";
    let size_limit = "string(n.?emptyDir.?sizeLimit.orValue('')) != string(o.?emptyDir.?sizeLimit.orValue(''))";
    any([in_items(&["containers", "initContainers"], resources), in_items(&["volumes"], size_limit)])
}
