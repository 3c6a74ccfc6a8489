//! Built-in functions over iterables.

use std::cmp::Ordering;

use super::iterable;
use crate::limits::{self, Charge};
use crate::{Args, Error, Iter, List, Result, Thread, Value, bail};

/// Whether any item has this `truth`.
pub(super) fn find_truth(args: Args<'_>, truth: bool) -> Result<bool> {
    for item in iterable(args.only()?)? {
        limits::work(1)?;
        if item.truth() == truth {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The items of the only argument, or none without one.
pub(super) fn optional_items(args: Args<'_>) -> Result<Vec<Value>> {
    let ([], [items]) = args.by_position()?;
    items.map_or(Ok(Vec::new()), |items| iterable(items)?.into_vec())
}

pub(super) fn enumerate(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let ([items], [start]) = args.by_position()?;
    let numbered = iterable(items)?.zip(start.map_or(Ok(0), Value::expect_i32)?..);
    Iter::new(numbered.map(|(item, number)| Value::tuple(vec![number.into(), item]))).into_vec().map(Value::list)
}

pub(super) fn reversed(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    let mut items = iterable(args.only()?)?.into_vec()?;
    items.reverse();
    Ok(Value::list(items))
}

pub(super) fn zip(_: &mut Thread, args: Args<'_>) -> Result<Value> {
    args.keywords([])?;
    let start = |(column, number): (&Value, usize)| {
        let not_iterable = || Error::new(format!("cannot loop over argument {number}, of type {}", column.type_name()));
        column.try_iterate()?.ok_or_else(not_iterable)
    };
    let mut columns = args.positional.iter().zip(1..).map(start).collect::<Result<Vec<_>>>()?;
    let rows = List::new(Vec::new());
    while let Some(row) = columns.iter_mut().map(Iter::next).collect::<Option<Vec<_>>>().filter(|row| !row.is_empty()) {
        limits::work(row.len())?;
        rows.push(Value::tuple(row))?;
    }
    Ok(rows.into())
}

fn key_function(key: Option<&Value>) -> Result<Option<&Value>> {
    match key {
        Some(key) if !key.is_callable() => Err(key.mismatch("callable").context("the argument `key`")),
        _ => Ok(key),
    }
}

fn sort_key(thread: &mut Thread, key: Option<&Value>, item: &Value) -> Result<Value> {
    limits::work(1)?;
    key.map_or_else(|| Ok(item.clone()), |key| thread.call(key, Args::new(std::slice::from_ref(item))))
}

/// `min` or `max`: the first item that no other is `beyond`.
pub(super) fn extreme(thread: &mut Thread, args: Args<'_>, beyond: Ordering) -> Result<Value> {
    let [key] = args.keywords(["key"])?;
    let key = key_function(key)?;
    let items = match args.positional {
        [] => bail!("give it a list, or several values"),
        [only] => only.iterate()?,
        several => Value::tuple(several.to_vec()).iterate()?,
    };
    let operator = if beyond.is_lt() { "<" } else { ">" };
    let mut best: Option<(Value, Value)> = None;
    for item in items {
        let rank = sort_key(thread, key, &item)?;
        match &best {
            Some((best_rank, _)) if rank.compare(operator, best_rank)? != Some(beyond) => {}
            _ => best = Some((rank, item)),
        }
    }
    best.map(|(_, item)| item).ok_or_else(|| Error::new("there are no items to choose from"))
}

pub(super) fn sorted(thread: &mut Thread, args: Args<'_>) -> Result<Value> {
    let ([items], [key, reverse]) = args.bind(["iterable"], ["key", "reverse"])?;
    let (key, reverse) = (key_function(key)?, reverse.map_or(Ok(false), Value::expect_bool)?);
    let items = iterable(items)?.into_vec()?;
    let _charge = Charge::new(items.len() * 2 * (size_of::<Value>() + size_of::<usize>()));
    let ranks = items.iter().map(|item| sort_key(thread, key, item)).collect::<Result<Vec<_>>>()?;
    let mut order: Vec<usize> = (0..items.len()).collect();
    merge_sort(&mut order, &|a, b| {
        limits::work(1)?;
        let (a, b) = if reverse { (b, a) } else { (a, b) };
        Ok(ranks[a].compare("<", &ranks[b])? == Some(Ordering::Less))
    })?;
    Ok(Value::list(order.into_iter().map(|at| items[at].clone()).collect()))
}

/// A stable sort. That of the standard library cannot stop at an error, and may panic on a NaN.
fn merge_sort(order: &mut [usize], less: &impl Fn(usize, usize) -> Result<bool>) -> Result<()> {
    const SHORT: usize = 20;
    if order.len() <= SHORT {
        for mut at in 1..order.len() {
            while at > 0 && less(order[at], order[at - 1])? {
                order.swap(at, at - 1);
                at -= 1;
            }
        }
        return Ok(());
    }
    let mut right = order.len() / 2;
    merge_sort(&mut order[..right], less)?;
    merge_sort(&mut order[right..], less)?;
    let (left, mut filled) = (order[..right].to_vec(), 0);
    for item in left {
        while right < order.len() && less(order[right], item)? {
            order[filled] = order[right];
            (filled, right) = (filled + 1, right + 1);
        }
        order[filled] = item;
        filled += 1;
    }
    Ok(())
}
