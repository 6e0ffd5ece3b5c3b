"""Sources, and documents with the sources that they are about. A model wrote and labelled them."""

from reservoir_imp.model import Source


def source(name, columns, description=""):
    return Source(name, tuple(columns.split()), description)


def share_right(classifier, data):
    """Of Spider's questions, those whose first source is theirs."""
    pairs = zip(classifier.mentions(data.questions), data.answers, strict=True)
    return sum(bool(found) and found[0].source == answer for found, answer in pairs) / len(data.answers)


FLIGHTS = [
    source(
        "flights",
        "year month day dep_time sched_dep_time dep_delay arr_time sched_arr_time arr_delay carrier flight "
        "tailnum origin dest air_time distance hour minute time_hour",
        "Departures from New York",
    ),
    source(
        "weather",
        "origin year month day hour temp dewp humid wind_dir wind_speed wind_gust precip pressure visib time_hour",
        "Hourly weather at the three airports",
    ),
    source(
        "planes", "tailnum year type manufacturer model engines seats speed engine", "Aircraft by tail number"
    ),
    source("airports", "faa name lat lon alt tz dst tzone", "Airports by FAA code"),
    source("airlines", "carrier name", "Carriers by their two-letter code"),
]
COMPANY = [
    source("orders", "order_id customer_id ordered_at status total_amount currency discount_code"),
    source("customers", "customerId fullName email phone country signupDate loyaltyTier"),
    source("payroll", "employee_id pay_period gross_salary net_salary bonus tax_withheld overtime_hours"),
    source("tickets", "id opened_at closed_at priority agent queue satisfaction", "Support requests"),
    source("stock_levels", "sku warehouse qty_on_hand reorder_point supplier counted_on"),
    source(
        "t_0417", "ts dev val unit", "Temperature and vibration readings from the sensors on factory machines"
    ),
]

WINTER = """Winter operations review

This note looks back at January and February and proposes three changes for the coming season. It was
discussed with the station managers on 12 March, and their remarks are worked in.

One in four flights left more than fifteen minutes late. The mean departure delay was highest at Newark, and
it grew through the day, since a late arrival in the morning holds up every later leg. Evening flights to
Chicago and Atlanta suffered most. Long routes made up some of the loss in the air, so their arrival delay was
smaller than one would fear.

Bad weather explains about half of it. When visibility fell under one mile, or wind gusts passed thirty knots,
the runway rate was halved. Precipitation mattered only when the temperature was near freezing, because of the
queue for de-icing. We took the hourly weather readings as they came and did not fill the gaps.

The rest is ours to fix. Crew rosters leave no slack after a night stop. The de-icing contractor has two trucks
where the agreement says four, and legal counsel is looking into a refund. Gate staff told us that the new
radios fail in the cold.

We propose a reserve crew on Fridays, a third truck from November, and a trial of heated covers. Finance will
cost these before the board meets in May. Comments are welcome until the end of the month.
"""
FLEET = """Fleet renewal: first thoughts

The leasing market has softened, and several lessors have approached us without being asked. Before we answer
we should know what we have. The oldest planes in the fleet were built in the sixties. Grouped by manufacturer
and model, most aircraft turn out to be Boeing or Airbus narrow bodies with two engines and 140 to 200 seats.
A few tail numbers have no year of manufacture, and somebody should ring the registry about them.

Maintenance reserves are the open question. Our advisers expect them to double after the twelfth year, though
their sample is thin. We will ask for three quotes and report back after the summer break.
"""
MINUTES = """Minutes of the weekly team meeting

The office move is confirmed for June. Boxes arrive on Monday, and everyone packs their own desk. The kitchen
will be closed for two days. Two candidates for the internship were interviewed, and both get an offer.

The dashboard was wrong last week because gross_salary was summed twice. It is fixed.

The summer party will be by the river this year. Volunteers for the barbecue should speak up soon. Training on
the new expenses tool is postponed until the vendor has translated it. There was no other business, and the
meeting closed early.
"""
LOYALTY = """Does the loyalty programme pay?

Marketing has asked whether the programme should be extended to Spain and Italy. We looked at two years of
history and talked to the people who run it.

Customers in the gold loyalty tier stay twice as long as the others. Most of them signed up in their first
month, and nearly all have given us an email address and a phone number. The country makes little difference.

They also place more orders, although the total amount of each order is smaller. A third of their orders carry
a discount code, which eats most of the margin. Cancelled orders were left out, as were those in a foreign
currency.

On balance the programme breaks even. We advise against extending it until the rewards are cheaper to run.
"""
SUPPORT = """From the head of service, to all team leads

Thank you for getting through a hard quarter. The product launch doubled our load, and it showed. High priority
tickets waited nine hours in the queue before an agent opened them. Satisfaction fell for the first time in
three years. Tickets that were closed on the same day still scored well, so speed is what people care about.

From next month we will staff Saturdays, and new colleagues will shadow for two weeks rather than one. I know
that weekend work is unpopular, and the works council has been consulted. My door is open.
"""
PLANT = """Why press 4 stopped

On the night of 3 May the main bearing of press 4 seized, and the line stood for eleven hours. Nobody was hurt.
Looking back, the vibration readings had been rising for a week. The temperature sensor on the same machine
crossed its limit twice, but the alarm had been muted during cleaning and was never switched back on.

The spare bearing was not there either. The warehouse showed a quantity of two on hand, which was above the
reorder point, but the shelf was empty and the supplier needed a day. Stock of critical parts will now be
counted monthly.
"""
TRAVEL = """Travel policy

Book through the agency at least two weeks ahead. Take the train when the journey is under five hours. Any flight
needs your manager's approval, and economy class is the rule. Hotels may cost up to 140 euros a night, breakfast
included. Keep every receipt and hand them in within thirty days, in order of date.

If you fall ill abroad, ring the insurer's number on the back of your card. Private days may be added to a trip
at your own expense. We do not pay for minibars, laundry or fines.
"""
BREAD = """A plain loaf

Mix the flour, water and salt, and leave them for an hour. Add the starter and fold the dough every thirty
minutes. The time that it needs depends on the temperature of your kitchen: a warm day may halve it. Shape it,
and let it rest overnight in the cold. Bake in a covered pot, then without the lid until the crust is dark.
The total amount of work is small, but the order of the steps matters. Let it cool before you cut it.
"""
PASSWORDS = """Keeping your account safe

Choose a long phrase that you use nowhere else, and keep it in the password manager. Turn on the second factor
on your phone. We will never ask for your password by email. If a message seems odd, do not open the attachment;
forward it to the security team. Lock your screen when you leave your desk, and report a lost laptop on the
same day. Updates install themselves at night, so leave the machine switched on once a week.
"""
NOVEL = """She had waited an hour on the platform, and the wind had found every gap in her coat. The train, when it
came, was nearly empty. She took a seat by the window and watched the town give way to fields. It was the first
time in a year that nobody knew where she was. At the border a tired man looked at her ticket, then at her, and
said something about the snow. She slept. By morning the mountains had come so close that she could not see
their tops, and the air that came through the door smelled of smoke and pine.
"""
ABOUT = [
    (WINTER, {"flights", "weather"}),
    (FLEET, {"planes"}),
    (MINUTES, {"payroll"}),
    (LOYALTY, {"customers", "orders"}),
    (SUPPORT, {"tickets"}),
    (PLANT, {"t_0417", "stock_levels"}),
    (TRAVEL, set()),
    (BREAD, set()),
    (PASSWORDS, set()),
    (NOVEL, set()),
    ("Which carrier has the longest departure delays?", {"flights"}),
    ("The airports table gives each airport's latitude, longitude and altitude.", {"airports"}),
    ("Please read the payroll table before the audit begins on Thursday.", {"payroll"}),
    ("Bonuses and overtime are added to the gross salary of each employee.", {"payroll"}),
    ("This report explains why flights were delayed last winter.", {"flights"}),
    (
        "Every order has a status and a total amount. Each customer has an email and a country.",
        {"orders", "customers"},
    ),
    ("Notes on humidity and wind speed, written for the new analysts.", {"weather"}),
    ("The canteen serves soup on Mondays and closes at three.", set()),
    ("Happy birthday! See you next year.", set()),
]
