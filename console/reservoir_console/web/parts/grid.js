// The browser's half of grid.py. A cell is null, text, or an object with `text`.
const PAGE = 50;
const collator = new Intl.Collator("en", { numeric: true });
const textOf = (cell) => cell?.text ?? cell ?? "";

export default {
  template: `
    <div class="grid" :class="{ verbatim }">
      <div class="scroll" role="region" :aria-label="label" tabindex="0">
        <table>
          <thead><tr>
            <th v-for="(name, c) in columns" scope="col" :class="{ right: right.includes(c) }"
                :aria-sort="c !== by ? null : sign > 0 ? 'ascending' : 'descending'">
              <button v-if="name" type="button" @click="sort(c)">{{ name }}</button>
              <span v-else class="unseen">Actions</span>
            </th>
          </tr></thead>
          <tbody><tr v-for="row in shown">
            <td v-for="(cell, c) in row" :data-label="columns[c]" :class="{ right: right.includes(c) || !columns[c], whole: cell?.whole }">
              <span v-if="cell === null" class="null">{{ verbatim ? "null" : "" }}</span>
              <a v-else-if="cell.href" :href="cell.href">{{ cell.text }}</a>
              <span v-else-if="cell.tone" class="badge" :class="cell.tone">{{ cell.text }}</span>
              <button v-else-if="cell.act !== undefined" type="button" class="button plain"
                      :aria-label="cell.text + ' ' + textOf(row[0])" @click="$emit('act', cell.act)">{{ cell.text }}</button>
              <template v-else>{{ textOf(cell) }}</template>
            </td>
          </tr></tbody>
        </table>
      </div>
      <div class="line pager" v-if="rows.length > ${PAGE}">
        <input type="search" v-model="filter" placeholder="Filter rows" :aria-label="'Filter ' + label" @input="page = 0">
        <span class="muted grow" role="status">{{ span }}</span>
        <button type="button" class="button plain" :aria-disabled="first === 0" @click="turn(-1)">Previous</button>
        <button type="button" class="button plain" :aria-disabled="first + ${PAGE} >= kept.length" @click="turn(1)">Next</button>
      </div>
    </div>`,
  props: { label: String, columns: Array, rows: Array, right: Array, verbatim: Boolean },
  emits: ["act"],
  data: () => ({ by: null, sign: 1, page: 0, filter: "" }),
  computed: {
    kept() {
      const wanted = this.rows.length > PAGE ? this.filter.toLowerCase() : "";
      const rows = this.rows.filter((row) => !wanted || row.some((cell) => textOf(cell).toLowerCase().includes(wanted)));
      return this.by === null ? rows : rows.sort((a, b) => this.compare(a[this.by] ?? null, b[this.by] ?? null));
    },
    first() {
      return PAGE * Math.max(0, Math.min(this.page, Math.ceil(this.kept.length / PAGE) - 1));
    },
    shown() {
      return this.kept.slice(this.first, this.first + PAGE);
    },
    span() {
      const [from, to, all] = [this.first + 1, this.first + this.shown.length, this.kept.length].map((n) => n.toLocaleString("en"));
      return this.kept.length ? `${from}–${to} of ${all}` : "No row matches";
    },
  },
  methods: {
    textOf,
    sort(column) {
      [this.by, this.sign] = this.by !== column ? [column, 1] : this.sign > 0 ? [column, -1] : [null, 1];
      this.page = 0;
    },
    turn(pages) {
      this.page = Math.max(0, this.first / PAGE + pages);
    },
    compare(a, b) {
      if (a === null || b === null) return (a === null) - (b === null); // nulls come last either way
      const gap = this.right.includes(this.by) ? (a.order ?? Number(a)) - (b.order ?? Number(b)) : 0;
      return this.sign * (gap || collator.compare(textOf(a), textOf(b)));
    },
  },
};
