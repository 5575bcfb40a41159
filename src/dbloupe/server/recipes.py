"""What the prompts say."""

from dbloupe.model.recipe import Recipe

_ONE_TABLE = {"table": "Only this table"}
_SPELLING = "Before filtering on text, see how it is stored with `find_value`."
_ADVICE_ONLY = "Give any change as SQL for the owner to review. Do not try to apply it."

RECIPES = (
    Recipe(
        "explore_database",
        "Explain what a database holds and how its parts connect.",
        (
            "See the tables and their sizes with `list_objects`.",
            "Read the largest and most connected ones with `describe_tables`, several in a call.",
            "Look at the central table's data with `profile_table`.",
            "Report the subject areas, the main joins, and three questions that the data can answer.",
        ),
    ),
    Recipe(
        "summarize_table",
        "Summarise one table: its purpose, its keys and the state of its data.",
        (
            "Read its columns and keys with `describe_tables`.",
            "Get counts, nulls, ranges and common values with `profile_table`.",
            "See one row among its neighbours with `follow_record`.",
            "Say what one row stands for, what looks untidy, and which figures come from a sample.",
        ),
        required={"table": "The table"},
    ),
    Recipe(
        "answer_question",
        "Answer a question from the data.",
        (
            "Pass the question to `search_schema`, and use the joins that it gives.",
            _SPELLING,
            "Run one `query` that aggregates in SQL. Never count the rows of a truncated reply.",
            "Give the answer, the SQL, and each assumption that you made.",
        ),
        required={"question": "In plain words"},
    ),
    Recipe(
        "write_sql",
        "Write a query in this database's dialect.",
        (
            "Find the tables and joins with `search_schema`.",
            _SPELLING,
            "Check with `explain` that it is valid, and look for a cross join or a large scan.",
            "Give the SQL with :name placeholders for values that will vary, and say what one result row stands for.",
        ),
        required={"task": "What the query should return"},
    ),
    Recipe(
        "optimize_query",
        "Explain what a query does and make it faster.",
        (
            "Read its plan and findings with `explain`. Add analyze only if the query is cheap enough to run.",
            "See the indexes that exist with `describe_tables`.",
            "Try each rewrite with `explain`. It must give the same rows, nulls and duplicates included.",
            _ADVICE_ONLY,
        ),
        required={"sql": "The query"},
    ),
    Recipe(
        "find_indexes",
        "Find indexes that are worth adding or dropping.",
        (
            "Ask `diagnose` about indexes and slow_queries.",
            "With `describe_tables`, look for foreign keys that no index starts with, and for indexes that overlap.",
            "Test each candidate on a query that it should serve, with `explain`.",
            "Weigh each gain against slower writes.",
            _ADVICE_ONLY,
        ),
        optional=_ONE_TABLE,
    ),
    Recipe(
        "review_schema",
        "Review the design of a schema.",
        (
            "See the tables with `list_objects`.",
            "With `describe_tables`, look for missing keys, unsuitable types, needless nulls and repeated facts.",
            "Confirm each suspicion in the data with `profile_table`.",
            "List the problems by the harm that they do.",
            _ADVICE_ONLY,
        ),
        optional=_ONE_TABLE,
    ),
    Recipe(
        "translate_sql",
        "Translate SQL from another dialect into this database's.",
        (
            "Match its table and column names with `describe_tables`.",
            "Mind quoting, row limits, dates, integer division, letter case in comparisons and the order of nulls.",
            "Check with `explain` that the result is valid.",
            "Give the SQL, and each place where its behaviour differs.",
        ),
        required={"sql": "The SQL to translate"},
        optional={"dialect": "The dialect that it is written in"},
    ),
)
