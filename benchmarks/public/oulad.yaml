# The truth below is model-labelled, from the documentation and the rows.
field: education
language: English
source:
  repository: https://github.com/jakubkuzilek/oulad
  commit: b51016442e8987c47edd4fe0f8dac791cc1406da
  path: data/
  credit: Kuzilek, Hlosta and Zdrahal, the Open University Learning Analytics Dataset
  licence: CC BY 4.0
  changes: Each .rda file was converted to Parquet with pyreadr, which widens dates to timestamps. Without
    the clicks, student_vle.
notes: |
  There is no calendar date. A course is named for its year and month, as 2013J, and every other time counts
  days from the course's start. A student's marks and her day of leaving come after she enrols.
tables:
  course:
    clock: [static, code_presentation]
    primary_key: [code_module, code_presentation]
  assessment:
    clock: [static, '@code_module+code_presentation', code_presentation]
    primary_key: [id_assessment]
    links: {code_module+code_presentation: course}
  vle:
    clock: [static, '@code_module+code_presentation', code_presentation]
    primary_key: [id_site]
    links: {code_module+code_presentation: course}
  student:
    clock: [static, '@code_module+code_presentation', code_presentation]
    primary_key: [code_module, code_presentation, id_student]
    links: {code_module+code_presentation: course}
    either: [final_result]
  student_registration:
    clock: [static, '@code_module+code_presentation', '@code_module+code_presentation+id_student', code_presentation]
    links: {code_module+code_presentation+id_student: student}
    late: [date_unregistration]
  student_assessment:
    clock: [withheld]
    links: {id_assessment: assessment}
optional_links:
- student_registration.code_module+code_presentation -> course
- student.* -> student_registration
task:
  question: How will a course end for a student who enrols?
  column: student.final_result
