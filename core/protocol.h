/* The numbers of the guest protocol. docs/protocol.md gives their meaning. */
#ifndef MOONPIT_PROTOCOL_H
#define MOONPIT_PROTOCOL_H

#define PROTOCOL_MAGIC "moonpit"

enum {
  PROTOCOL_VERSION = 1,
  FRAME_HEADER = 9, /* u32 payload length, u8 type, u32 stream */
  MAX_PAYLOAD = 128 << 10,
  MAX_REQUEST = 16 << 20,
  MAX_STREAMS = 4096,
  STREAM_WINDOW = 512 << 10,
  CONNECTION_WINDOW = 768 << 10, /* with one frame of overshoot, under the 1 MiB that an engine can hold */
};

enum frame_type {
  FRAME_HELLO = 1,
  FRAME_REQUEST,
  FRAME_PART,
  FRAME_DATA,
  FRAME_END,
  FRAME_CANCEL,
  FRAME_CREDIT,
  FRAME_ITEM,
  FRAME_RESULT,
  FRAME_STDERR,
};

enum operation_code {
  OP_RUN = 1,
  OP_KILL_ALL,
  OP_STAT,
  OP_READ,
  OP_LINES,
  OP_WRITE,
  OP_MKDIR,
  OP_SYMLINK,
  OP_ATTRIBUTES,
  OP_RENAME,
  OP_REMOVE,
  OP_WALK,
  OP_GLOB,
  OP_SEARCH,
  OP_SPAWN,
  OP_WATCH,
  OP_TYPE,
  OP_CONTROL,
  OP_PROCESSES,
  OP_CONFINE = 20,
  OP_STAT_ANYWHERE = 21,
  OP_OWNER = 22,
  OP_IDENTITY = 23,
  OP_SURVEY = 24,
  OP_MOUNTS = 25,
  OP_CONNECT = 30,
  OP_ACCEPT = 31,
  OP_LIMIT,
};

/* A result's status is 0, a Linux errno, or one of these. */
enum status {
  STATUS_NOT_A_FILE = 1000,
  STATUS_CONFLICT,
  STATUS_SUPERSEDED,
  STATUS_BAD_PATTERN,
  STATUS_BAD_REQUEST,
  STATUS_NOT_GRANTED = 1020,
  STATUS_READ_ONLY,
  STATUS_NEW_PATH_NOT_GRANTED,
  STATUS_NEW_PATH_READ_ONLY,
};

enum tether_word {
  TETHER_CLAIM = 'C',
  TETHER_HELD = 'H',
  TETHER_FOLDER_SHUT = 'S',
  TETHER_RELEASE = 'R',
  TETHER_BEAT = '.',
};

enum run_flag { RUN_STDIN = 1, RUN_SPLIT = 2, RUN_SCRIPT = 4, RUN_TERMINAL = 8 };
enum tunnel_news { TUNNEL_LISTENING, TUNNEL_OPEN, TUNNEL_PEER_ENDED };
enum watch_goal { UNTIL_OUTPUT, UNTIL_END };
enum control { CONTROL_CONSUME, CONTROL_CLOSE_STDIN, CONTROL_RESIZE, CONTROL_SIGNAL, CONTROL_KILL };
enum run_outcome { RAN, CANNOT_EXECUTE, CANNOT_ENTER, CANNOT_FORK };
enum ending_flag { ENDED_BY_TIMEOUT = 1, ENDED_BY_OOM = 2, ENDED_UNKEPT = 4, ENDED_OOM_UNKNOWN = 8 };
enum write_flag {
  WRITE_EXCLUSIVE = 1,
  WRITE_MODE = 2,
  WRITE_TIME = 4,
  WRITE_IF_UNCHANGED = 8,
  WRITE_DIRECT = 16,
  WRITE_FORCE = 32,
};
enum walk_flag { WALK_RECURSIVE = 1, WALK_CONTENTS = 2 };
enum grant_flag { GRANT_WRITABLE = 1, GRANT_RESOLVE = 2 };
enum survey_flag { SURVEY_EXCLUDED = 1, SURVEY_LINKED = 2 };
enum search_flag { SEARCH_REGEX = 1, SEARCH_IGNORE_CASE = 2 };
enum line_flag { LINE_MATCHES = 1, LINE_CUT = 2 };
enum encoding { ENCODING_UNKNOWN, ENCODING_BYTES, ENCODING_UTF16LE, ENCODING_UTF16BE, ENCODING_BINARY };

#endif
