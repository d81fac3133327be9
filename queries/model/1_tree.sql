-- Step 1: walk each trace from the top, so that every span knows what stands above it.
-- Reads:  facts (one row per span; `id` numbers the spans in clock order, and `parent` is such an id)
-- Writes: tree, one row per span
--         possible_duplicates, one row per trace and kind of span that step 2 must look at
CREATE OR REPLACE TEMP TABLE tree AS
WITH RECURSIVE
-- A model span around several different responses is a loop, not a call.
loops AS (
    SELECT parent AS id FROM facts
    WHERE kind = 'llm' AND response_id IS NOT NULL AND parent IS NOT NULL
    GROUP BY parent HAVING min(response_id) <> max(response_id)
),
-- Our capture writes a set of tool definitions on one span of a run, and only its fingerprint on the others.
defined AS (
    SELECT trace, tools_fingerprint, min(tool_set_id) AS defined_set_id FROM facts
    WHERE tools_fingerprint IS NOT NULL AND tool_set_id IS NOT NULL GROUP BY ALL
),
-- The span with a stream's reply goes under the one that opened the stream, where it is a duplicate of that call.
streams AS (
    SELECT max(id) AS id, min(id) AS opener FROM (
        SELECT id, trace, stream, row_number() OVER (PARTITION BY trace, stream, ends_stream ORDER BY id) AS nth
        FROM facts WHERE stream IS NOT NULL
    )
    GROUP BY trace, stream, nth HAVING count(*) = 2
),
nodes AS MATERIALIZED (
    SELECT
        id, coalesce(opener, parent) AS parent, missing_parent, scope, name, call_id, transport, agent, intent, conversation_id, labels,
        kind <> 'llm' AND (error OR ends_on_tool) IS true AS stopped,
        coalesce(tool_set_id, defined_set_id) AS tool_set_id,
        CASE WHEN kind = 'llm' AND id IN (FROM loops) THEN 'chain' ELSE kind END AS kind
    FROM facts LEFT JOIN defined USING (trace, tools_fingerprint) LEFT JOIN streams USING (id)
),
-- The first SELECT names the columns, for the spans with no parent. The second fills them in from parent to child.
walk AS (
    SELECT
        id,
        kind,
        missing_parent AS missing_ancestor,                  -- the span id at which the way up breaks off
        -- The trace's root has arrived, and is not itself a call.
        missing_parent IS NULL AND kind NOT IN ('llm', 'tool') AS under_root,
        CASE WHEN kind = 'agent' THEN id END AS invocation,  -- the outermost agent span, unless a call holds it
        CASE WHEN kind = 'chain' THEN id END AS chain,       -- the outermost framework wrapper
        kind IN ('llm', 'tool') AS in_call,
        NULL::INTEGER AS owner,                              -- the nearest agent or tool span above
        NULL::INTEGER AS holder,                             -- the nearest tool span above
        false AS in_model,                                   -- the nearest call above is a model call
        false AS in_loop,                                    -- and a step lies between them, so that span is a whole loop
        stopped,                                             -- it or a span above failed, or says that it ended on a tool
        false AS nested,                                     -- a call that a tool's own code made, and no agent in it
        false AS in_tool,                                    -- a tool span is above it
        (kind = 'agent')::INTEGER AS depth,                  -- how many agent spans it is, or is in
        id AS original,                                      -- the outermost span of the same call
        CASE WHEN kind IN ('llm', 'tool', 'agent') THEN {id: id, kind: kind, name: name, scope: scope, call_id: call_id} END
            AS nearest,
        CASE WHEN kind = 'tool' THEN 'tool' WHEN kind = 'agent' THEN 'agent' END AS inner_kind,
        CASE WHEN kind IN ('tool', 'agent') THEN id END AS inner_owner,
        agent, agent AS top_agent, intent, conversation_id, tool_set_id,
        CASE WHEN kind NOT IN ('llm', 'tool') THEN labels END AS labels
    FROM nodes WHERE parent IS NULL

    UNION ALL

    SELECT
        id, kind, missing_ancestor, under_root, invocation, chain, in_call, owner, holder, in_model, in_loop, stopped,
        nested AND NOT is_duplicate, in_tool, depth,
        CASE WHEN is_duplicate THEN above.id ELSE id END,
        CASE
            WHEN is_duplicate OR kind NOT IN ('llm', 'tool', 'agent') THEN above
            ELSE {id: id, kind: kind, name: name, scope: scope, call_id: call_id}
        END,
        inner_kind, inner_owner, agent, top_agent, intent, conversation_id, tool_set_id, labels
    FROM (
        SELECT
            child.id, child.kind, child.name, child.scope, child.call_id, up.missing_ancestor, up.under_root,
            coalesce(up.invocation, CASE WHEN child.kind = 'agent' AND NOT up.in_call THEN child.id END) AS invocation,
            coalesce(up.chain, CASE WHEN child.kind = 'chain' THEN child.id END) AS chain,
            up.in_call OR child.kind IN ('llm', 'tool') AS in_call,
            up.inner_owner AS owner,
            CASE WHEN up.kind = 'tool' THEN up.original ELSE up.holder END AS holder,
            up.nearest.kind IS NOT DISTINCT FROM 'llm' AS in_model,
            up.nearest.kind IS NOT DISTINCT FROM 'llm' AND up.kind <> 'llm' AS in_loop,
            up.stopped OR child.stopped AS stopped,
            child.kind IN ('llm', 'tool') AND up.inner_kind IS NOT DISTINCT FROM 'tool' AS nested,
            up.in_tool OR up.kind = 'tool' AS in_tool,
            up.depth + (child.kind = 'agent')::INTEGER AS depth,
            up.nearest AS above,
            -- One call, traced again inside itself. A tool that calls itself, or another tool, is not that.
            coalesce(child.kind = up.nearest.kind AND (
                child.kind = 'llm'
                OR child.kind = 'tool' AND (
                    child.transport AND (ends_with(up.nearest.name, child.name) OR ends_with(child.name, up.nearest.name))
                    OR child.name = up.nearest.name
                        AND coalesce(child.call_id = up.nearest.call_id, child.scope <> up.nearest.scope)
                )
            ), false) AS is_duplicate,
            CASE WHEN child.kind IN ('tool', 'agent') THEN child.kind ELSE up.inner_kind END AS inner_kind,
            CASE WHEN child.kind IN ('tool', 'agent') THEN child.id ELSE up.inner_owner END AS inner_owner,
            coalesce(child.agent, up.agent) AS agent,
            coalesce(up.top_agent, child.agent) AS top_agent,
            coalesce(up.intent, child.intent) AS intent,
            coalesce(up.conversation_id, child.conversation_id) AS conversation_id,
            CASE WHEN child.kind = 'agent' THEN child.tool_set_id ELSE coalesce(child.tool_set_id, up.tool_set_id) END
                AS tool_set_id,
            CASE
                WHEN child.labels IS NULL OR child.kind IN ('llm', 'tool') THEN up.labels
                WHEN up.labels IS NULL THEN child.labels
                ELSE json_merge_patch(child.labels, up.labels)
            END AS labels
        FROM walk AS up JOIN nodes AS child ON child.parent = up.id
    )
)
SELECT * EXCLUDE (nearest, in_call, inner_kind, inner_owner) FROM walk;

-- Where spans side by side may be duplicates: two instrumentors for one kind of span, or two spans with the same times.
CREATE OR REPLACE TEMP TABLE possible_duplicates AS
SELECT trace, tree.kind FROM tree JOIN facts USING (id)
WHERE id = original AND tree.kind IN ('llm', 'tool')
GROUP BY ALL HAVING min(scope) <> max(scope) OR list_unique(list(hash(start_ns, end_ns))) < count(*);
