mod psram;
