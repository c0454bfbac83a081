/* LiteDRAM's code prints its progress, and this firmware has no console. */
#define printf(...) ((void)0)
