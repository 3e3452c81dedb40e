package wire

// AttributesMark is a file that an image has if any of its files has an extended attribute.
const AttributesMark = "/.roost/attributes"
