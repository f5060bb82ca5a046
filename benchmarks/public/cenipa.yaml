# The truth below is model-labelled, from the documentation and the rows.
field: aviation safety
language: Portuguese
unseen: true
source:
  repository: https://github.com/alessandromirandagoncalves/ETL-MongoDB
  commit: 4d0c1f987588af467d48f1e477181a50fe844385
  path: csv_originais/
  credit: CENIPA, the Brazilian Air Force, Ocorrências Aeronáuticas na Aviação Civil Brasileira
  licence: Brazilian federal open data, free to use with credit under Decree 8.777/2016. The repository that
    holds this copy states no licence
  changes: Without the list of aerodromes, which has another source.
notes: |
  Each child refers to its own copy of the occurrence's key. Contributing factors and recommendations come
  from the investigation, months or years later, and the factors have no date.
tables:
  ocorrencia:
    clock: [ocorrencia_dia]
    primary_key: [codigo_ocorrencia]
    late: [investigacao_aeronave_liberada, investigacao_status, divulgacao_relatorio_numero, divulgacao_relatorio_publicado,
      divulgacao_dia_publicacao]
    either: [total_recomendacoes, codigo_ocorrencia1, codigo_ocorrencia2, codigo_ocorrencia3, codigo_ocorrencia4]
  aeronave:
    clock: ['@codigo_ocorrencia2']
    links: {codigo_ocorrencia2: ocorrencia}
  ocorrencia_tipo:
    clock: ['@codigo_ocorrencia1']
    links: {codigo_ocorrencia1: ocorrencia}
  fator_contribuinte:
    clock: [withheld, '@codigo_ocorrencia3.divulgacao_dia_publicacao']
    links: {codigo_ocorrencia3: ocorrencia}
  recomendacao:
    clock: [recomendacao_dia_assinatura, recomendacao_dia_encaminhamento]
    links: {codigo_ocorrencia4: ocorrencia}
    late: [recomendacao_dia_feedback, recomendacao_status]
    either: [recomendacao_dia_encaminhamento]
task:
  question: Will an occurrence lead to a safety recommendation?
  entity: ocorrencia
  horizon: 1y
  sql: |
    SELECT codigo_ocorrencia, total_recomendacoes > 0 FROM ocorrencia
