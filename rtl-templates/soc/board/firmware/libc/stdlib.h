/* LiteDRAM's code includes this header, and needs only these definitions. */
#include <stddef.h>
