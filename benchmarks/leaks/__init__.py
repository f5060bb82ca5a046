"""Seeded databases with leaks and innocent look-alikes, which can be rebuilt as they stood on any day.

| Module | Job |
|---|---|
| `world` | Holds tables whose rows and cells depend on the day, and writes them out under meaningless names |
| `business` | Draws what really happens: accounts, their events, and the outcomes of both |
| `questions` | Asks one binary question of a business |
| `planter` | Adds columns and tables to a world, and records what they truly are |
| `summaries` | Sums up a row's history as of a day |
| `leaks`, `innocents` | Hold one function for each kind |
| `generate` | Makes a whole case from a seed |
| `measure` | Compares what reldl reports with what it delivers |
"""
