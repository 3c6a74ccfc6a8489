//! Orders changes by their change groups and rules.
//!
//! A rule ties one change to a whole group. So that a thousand Deployments after a thousand ConfigMaps do not take a
//! million edges, a group has a *gate* on each side: a node that stands for all of its members.

use std::collections::{HashMap, HashSet};

use pkgfn_sdk::proto::change::Operation;

use super::change::Change;
use crate::config::{self, Config};
use crate::error::{Error, Result, error};
use crate::keys;
use crate::object::Object;
use crate::value::text;

/// Which changes may start, as others finish. The first nodes are the changes, and the rest are gates.
pub struct Order {
    changes: usize,
    /// For each node, those that wait for it.
    followers: Vec<Vec<usize>>,
    /// For each node, how many it still waits for.
    blockers: Vec<usize>,
}

/// A change group, and whether its deletes or its upserts are meant.
type Group = (String, bool);

struct Link {
    change: usize,
    after: bool,
    group: Group,
    /// `None` for a rule that must hold. Of two that may give way, the higher wins.
    rank: Option<usize>,
}

impl Order {
    pub fn new(config: &Config, changes: &[Change]) -> Result<Self> {
        let (mut members, mut links) = (HashMap::<Group, Vec<usize>>::new(), Vec::new());
        for (index, change) in changes.iter().enumerate().filter(|(_, change)| change.operation() != Operation::Noop) {
            let (object, deletes) = (change.subject(), change.removes());
            for group in groups_of(config, object).map_err(|cause| cause.at(&object.id))? {
                members.entry((group, deletes)).or_default().push(index);
            }
            links.extend(links_of(config, object, index, deletes).map_err(|cause| cause.at(&object.id))?);
        }
        links.retain(|link| members.contains_key(&link.group));

        let graph_of = |links: &mut dyn Iterator<Item = &Link>| {
            let mut graph = Graph::new(changes.len());
            links.for_each(|link| graph.link_group(link, &members[&link.group]));
            graph
        };
        let mut graph = graph_of(&mut links.iter());
        if graph.cycle().is_some() {
            graph = graph_of(&mut links.iter().filter(|link| link.rank.is_none()));
            if let Some(cycle) = graph.cycle() {
                let names: Vec<_> = cycle
                    .iter()
                    .filter_map(|node| changes.get(*node))
                    .map(|change| change.subject().id.to_string())
                    .collect();
                return Err(Error::list("the change rules make a cycle; each of these waits for the next", &names));
            }
            links.retain(|link| link.rank.is_some());
            links.sort_by_key(|link| std::cmp::Reverse(link.rank));
            links.iter().for_each(|link| graph.link_where_possible(link, &members[&link.group]));
        }
        Ok(graph.into_order(changes.len()))
    }

    /// The changes that wait for nothing.
    pub fn first(&self) -> Vec<usize> {
        (0..self.changes).filter(|change| self.blockers[*change] == 0).collect()
    }

    /// Lets go of what waits for `change`, and returns the changes that may now start. A second call returns none.
    pub fn release(&mut self, change: usize) -> Vec<usize> {
        let (mut done, mut free) = (vec![change], Vec::new());
        while let Some(node) = done.pop() {
            for follower in std::mem::take(&mut self.followers[node]) {
                self.blockers[follower] -= 1;
                if self.blockers[follower] == 0 {
                    if follower < self.changes { &mut free } else { &mut done }.push(follower);
                }
            }
        }
        free
    }
}

fn groups_of(config: &Config, object: &Object) -> Result<HashSet<String>> {
    let bound = config::matching(&config.change_groups, object).into_iter().map(String::as_str);
    object
        .annotation_family(keys::CHANGE_GROUP)
        .map(|(_, name)| name)
        .chain(bound)
        .map(|name| group_name(name, object))
        .collect()
}

fn links_of(config: &Config, object: &Object, change: usize, deletes: bool) -> Result<Vec<Link>> {
    let mut rules: Vec<_> = object.annotation_family(keys::CHANGE_RULE).map(|(_, rule)| (rule, None)).collect();
    for (rank, binding) in config.change_rules.iter().enumerate().filter(|(_, binding)| binding.matcher.matches(object))
    {
        rules.extend(binding.action.rules.iter().map(|rule| (rule.as_str(), binding.action.optional.then_some(rank))));
    }
    let mut links = Vec::new();
    for (rule, rank) in rules {
        let words: Vec<&str> = rule.split_whitespace().collect();
        let [own @ ("upsert" | "delete"), order @ ("before" | "after"), other @ ("upserting" | "deleting"), name] =
            words[..]
        else {
            return Err(error!(
                "the change rule `{rule}` must be `upsert|delete before|after upserting|deleting GROUP`"
            ));
        };
        if (own == "delete") == deletes {
            links.push(Link {
                change,
                after: order == "after",
                group: (group_name(name, object)?, other == "deleting"),
                rank,
            });
        }
    }
    Ok(links)
}

/// Fills in the placeholders of a group's name.
fn group_name(pattern: &str, object: &Object) -> Result<String> {
    let id = &object.id;
    let crd_field = |pointer| object.body().pointer(pointer).map(text).unwrap_or_default().to_owned();
    let (mut name, mut rest) = (String::new(), pattern);
    while let Some((literal, tail)) = rest.split_once('{')
        && let Some((placeholder, tail)) = tail.split_once('}')
    {
        let value = match placeholder {
            "api-group" => id.group(),
            "kind" => &id.kind,
            "name" => &id.name,
            "namespace" => &id.namespace,
            "crd-group" if id.is_crd() => &crd_field("/spec/group"),
            "crd-kind" if id.is_crd() => &crd_field("/spec/names/kind"),
            _ => "",
        };
        if value.is_empty() {
            return Err(error!("{{{placeholder}}} in the change group `{pattern}` has no value for this resource"));
        }
        name.extend([literal, value]);
        rest = tail;
    }
    name.push_str(rest);
    if name.is_empty() || name.contains(char::is_whitespace) {
        Err(error!("`{name}` cannot name a change group"))
    } else {
        Ok(name)
    }
}

struct Graph {
    followers: Vec<Vec<usize>>,
    leaders: Vec<Vec<usize>>,
    /// By group, and by whether the gate comes after its members.
    gates: HashMap<(Group, bool), usize>,
}

impl Graph {
    fn new(changes: usize) -> Self {
        Self { followers: vec![Vec::new(); changes], leaders: vec![Vec::new(); changes], gates: HashMap::new() }
    }

    /// Puts `node` after or before `other`.
    fn link(&mut self, node: usize, after: bool, other: usize) {
        let (leader, follower) = if after { (other, node) } else { (node, other) };
        self.followers[leader].push(follower);
        self.leaders[follower].push(leader);
    }

    fn link_group(&mut self, link: &Link, members: &[usize]) {
        let next = self.followers.len();
        let gate = *self.gates.entry((link.group.clone(), link.after)).or_insert(next);
        if gate == next {
            self.followers.push(Vec::new());
            self.leaders.push(Vec::new());
            members.iter().for_each(|member| self.link(gate, link.after, *member));
        }
        self.link(link.change, link.after, gate);
    }

    /// Links to the members that are not already on the other side of the change.
    fn link_where_possible(&mut self, link: &Link, members: &[usize]) {
        let edges = if link.after { &self.followers } else { &self.leaders };
        let (mut opposed, mut pending) = (vec![false; edges.len()], vec![link.change]);
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut opposed[node], true) {
                pending.extend(&edges[node]);
            }
        }
        if members.iter().any(|member| opposed[*member]) {
            members
                .iter()
                .filter(|member| !opposed[**member])
                .for_each(|member| self.link(link.change, link.after, *member));
        } else {
            self.link_group(link, members);
        }
    }

    fn cycle(&self) -> Option<Vec<usize>> {
        let mut blockers: Vec<usize> = self.leaders.iter().map(Vec::len).collect();
        let mut free: Vec<usize> = (0..blockers.len()).filter(|node| blockers[*node] == 0).collect();
        while let Some(node) = free.pop() {
            for &follower in &self.followers[node] {
                blockers[follower] -= 1;
                free.extend((blockers[follower] == 0).then_some(follower));
            }
        }
        // Every node that is left waits for another that is left, so following them must come round.
        let mut trail = vec![blockers.iter().position(|count| *count > 0)?];
        loop {
            let next = *self.leaders[*trail.last()?].iter().find(|leader| blockers[**leader] > 0)?;
            match trail.iter().position(|node| *node == next) {
                Some(start) => return Some(trail.split_off(start)),
                None => trail.push(next),
            }
        }
    }

    fn into_order(self, changes: usize) -> Order {
        Order { changes, followers: self.followers, blockers: self.leaders.iter().map(Vec::len).collect() }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cluster::Kind;
    use crate::plan::Action;
    use crate::value::from_yaml;

    /// The names in the order that they can be applied, with `;` between rounds.
    fn rounds(objects: &[(&str, &str, &str)]) -> Result<String> {
        let change = |(kind, name, annotations): &(&str, &str, &str)| {
            let annotations = annotations.replace("change-", "kapp.k14s.io/change-");
            let yaml = format!(
                "{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}, namespace: x, annotations: {{{annotations}}}}}}}"
            );
            let applied = Arc::new(Object::new(from_yaml(&yaml).unwrap()));
            Change::new(Arc::new(Kind::known("v1", kind)), Action::Expect { applied })
        };
        let mut order = Order::new(&Config::defaults(), &objects.iter().map(change).collect::<Vec<_>>())?;
        let (mut rounds, mut ready) = (Vec::new(), order.first());
        while !ready.is_empty() {
            rounds.push(ready.iter().map(|index| objects[*index].1).collect::<Vec<_>>().join(" "));
            ready = ready.into_iter().flat_map(|index| order.release(index)).collect();
        }
        Ok(rounds.join("; "))
    }

    #[test]
    fn a_default_rule_gives_way_only_where_it_must() {
        let objects = [
            ("Pod", "job", "change-group: 'g/{name}'"),
            ("ConfigMap", "late", "change-rule.1: upsert after upserting g/job"),
            ("ConfigMap", "early", ""),
            ("Pod", "web", ""),
        ];
        assert_eq!(rounds(&objects).unwrap(), "early; job; late; web");
    }

    #[test]
    fn a_cycle_names_its_members() {
        let objects = [
            ("Pod", "a", "change-group: a, change-rule: upsert before upserting b"),
            ("Pod", "b", "change-group: b, change-rule: upsert before upserting a"),
            ("Pod", "c", "change-rule: upsert after upserting a"),
        ];
        let error = rounds(&objects).unwrap_err().0;
        assert!(error.contains("pod/a") && error.contains("pod/b") && !error.contains("pod/c"), "{error}");
    }

    #[test]
    fn a_bad_rule_is_an_error() {
        assert!(
            rounds(&[("Pod", "a", "change-rule: upsert after a")]).unwrap_err().0.contains("must be `upsert|delete")
        );
        assert!(rounds(&[("Pod", "a", "change-group: '{crd-kind}'")]).unwrap_err().0.contains("has no value"));
    }
}
