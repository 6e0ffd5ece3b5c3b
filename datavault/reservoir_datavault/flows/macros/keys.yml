macros:
  identify:
    description: >
      Identity resolution. An id keeps its key for good. New ids are numbered on from the highest key,
      in the order of their values. Where the formula `reuse` gives a key, a new id takes that one.
    says: Give each $id a lasting key, $into
    needs: [id, into]
    defaults:
      map: ${into}_map
      reuse: cast(null as bigint)
      target: "false"
    cubes:
      ids:
        - from: input
        - derive: {_reused: $reuse}
        - roll up: {to: $id, measures: {$into: max of _reused}}
      known:
        - from: ids
        - recall: $map
      highest:
        - from: known
        - roll up: {measures: {_highest: max of $into, _cells: count}}
        # A deleted id may have had the highest key. No key exceeds the number of ids that there have been.
        - count deleted: $map
        - derive: {_highest: "greatest(_highest, _cells + _deleted_cells)"}
        - project: [_highest]
      added:
        - from: ids
        - diff: {with: known, on: $id}
        - derive: {_needs_key: '"$into" is null'}
        - derive: {within: _needs_key, along: $id, set: {_rank: number()}}
        - join: highest
        - derive: {$into: 'coalesce("$into", coalesce(_highest, 0) + _rank)'}
        - project: [$into]
        - remember: {in: $map, target: $target}
      keys:
        - from: known
        - union: {with: added, in both: keep ours}
        - pull: $into
    steps:
      - join: {with: keys, on: $id}

  match or add:
    description: >
      Finds the member of a dimension that has the same values, and adds one if there is none.
    says: Match $on in dimension $dimension, or add them there, giving $into
    needs: [on, dimension]
    defaults:
      into: ${dimension}_key
    steps:
      - identify: {id: $on, into: $into, map: $dimension, target: "true"}
