# The truth below is model-labelled, from the documentation and the rows.
field: politics
language: Spanish
source:
  repository: https://github.com/Nicolas-Schmidt/puy
  commit: 75c549b0a0128428c3c6e5bd046ecee225e639c3
  path: data/
  credit: Nicolás Schmidt and the Unidad de Métodos y Acceso a Datos, Universidad de la República
  licence: GPL-2
  changes: Each .rda file was converted to Parquet with pyreadr, which widens dates to timestamps.
notes: |
  A row of politicos is one post or candidacy of one person, and people have no table. Its start is missing on
  23% of the rows, and one is mistyped as the year 195.
tables:
  legislaturas:
    clock: [fecha_inicio]
    primary_key: [legislatura]
    either: [fecha_fin, dias, periodo]
  politicos:
    clock: [fecha_inicio, '@legislatura']
    links: {legislatura: legislaturas}
    late: [fecha_fin]
task:
  question: Will someone who took a post in the last five years take another in the next five?
  entity: politico
  horizon: 5y
  sql: |
    SELECT politico, max(fecha_inicio) >= $cutoff
    FROM politicos
    WHERE fecha_inicio >= $cutoff - INTERVAL 5 YEAR AND fecha_inicio < $until
    GROUP BY politico
    HAVING min(fecha_inicio) < $cutoff
