begin : back_door
    integer offset, element_bytes, element, line, bank, index, position;
    reg stores;
    // The program's half of the addresses shows two bytes of each word, and the data's half all of them.
    offset = address[30:0] % __DATA__;
    element_bytes = address[30:0] < __DATA__ ? 2 : __ELEMENT_BYTES__;
    element = offset / element_bytes;
    line = element / __SIDE__;
    bank = (line + element) % __SIDE__;
    read_data <= 0;
    for (index = 0; index < 8; index = index + 1) begin
        position = 8 * (offset % element_bytes) + index;
        stores = write && position < __WORD_BITS__;
        // The bits beyond a word read as its sign.
        if (position >= __WORD_BITS__) position = __WORD_BITS__ - 1;
__ACCESSES__
    end
end
