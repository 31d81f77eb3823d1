/* A key of our own in JSON, with room behind it, so that one copy of a fixed size writes it. */
#pragma once

#define ARG_KEY_ROOM 24

/* Its text and its length. */
#define ARG_KEY_OF(name) ",\"" name "\":\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", sizeof(name) + 3
