#include "operations.h"

static const struct operation *const operations[OP_LIMIT] = {
    [OP_CONNECT] = &connect_operation,
    [OP_ACCEPT] = &accept_operation,
    [OP_RUN] = &run_operation,
    [OP_KILL_ALL] = &kill_all_operation,
    [OP_STAT] = &stat_operation,
    [OP_READ] = &read_operation,
    [OP_LINES] = &lines_operation,
    [OP_WRITE] = &write_operation,
    [OP_MKDIR] = &mkdir_operation,
    [OP_SYMLINK] = &symlink_operation,
    [OP_ATTRIBUTES] = &attributes_operation,
    [OP_RENAME] = &rename_operation,
    [OP_REMOVE] = &remove_operation,
    [OP_WALK] = &walk_operation,
    [OP_GLOB] = &glob_operation,
    [OP_SEARCH] = &search_operation,
    [OP_SPAWN] = &spawn_operation,
    [OP_WATCH] = &watch_operation,
    [OP_TYPE] = &type_operation,
    [OP_CONTROL] = &control_operation,
    [OP_PROCESSES] = &processes_operation,
    [OP_CONFINE] = &confine_operation,
    [OP_STAT_ANYWHERE] = &stat_anywhere_operation,
    [OP_OWNER] = &owner_operation,
    [OP_IDENTITY] = &identity_operation,
    [OP_SURVEY] = &survey_operation,
    [OP_MOUNTS] = &mounts_operation,
    [OP_REPLACE] = &replace_operation,
};

const struct operation *operation_for(uint64_t code) { return code < OP_LIMIT ? operations[code] : NULL; }
