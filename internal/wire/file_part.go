package wire

// FileStart is the Args of an OpReadFile that skips the start of the file.
type FileStart struct {
	Offset int64 `json:"offset,omitzero"`
}

// FilePart is the answer to OpReadFile. Its Offset is that of the first byte that will
// come, and so is 0 from an agent that knows no FileStart.
type FilePart struct {
	Entry
	FileStart
}
