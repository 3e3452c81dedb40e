package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

const (
	defaultReadBytes = 32 << 10
	maxReadBytes     = 1 << 20

	asText   = "text"
	asBase64 = "base64"
)

type readArguments struct {
	onFile
	Offset    int64  `json:"offset,omitempty" jsonschema:"The first byte, from 0"`
	Length    int64  `json:"length,omitempty" jsonschema:"The most bytes to return. Default 32768, at most 1048576"`
	StartLine int64  `json:"start_line,omitempty" jsonschema:"The first line, from 1, in place of offset"`
	Lines     int64  `json:"lines,omitempty" jsonschema:"The most lines to return"`
	Encoding  string `json:"encoding,omitempty" jsonschema:"text, which replaces invalid bytes, or base64. Default: text unless it is binary"`
}

type fileContent struct {
	Content    string `json:"content"`
	Encoding   string `json:"encoding" jsonschema:"text or base64"`
	Offset     int64  `json:"offset"`
	Size       int64  `json:"size" jsonschema:"Of the whole file"`
	NextOffset int64  `json:"next_offset,omitempty" jsonschema:"Where to go on, unless this is the end"`
}

func (f fileContent) text() string {
	if f.Offset == 0 && f.NextOffset == 0 && f.Encoding == asText && f.Size > 0 {
		return f.Content
	}
	about := fmt.Sprintf("[roost: bytes %d to %d of %d", f.Offset, cmp.Or(f.NextOffset, f.Size), f.Size)
	if f.Encoding == asBase64 {
		about += ", in base64; encoding text shows what is readable"
	}
	if f.NextOffset > 0 {
		about += fmt.Sprintf(". To go on, call file_read with offset %d", f.NextOffset)
	}
	return about + "]\n" + f.Content
}

func checkEncoding(encoding string) (string, error) {
	switch encoding {
	case "", asText, asBase64:
		return encoding, nil
	case "utf8", "utf-8", "UTF-8":
		return asText, nil
	}
	return "", fmt.Errorf("encoding must be text or base64, not %.40q", encoding)
}

func (c call) fileRead(ctx context.Context, in readArguments) (_ fileContent, err error) {
	if in.Encoding, err = checkEncoding(in.Encoding); err != nil {
		return fileContent{}, err
	}
	in.Length = min(cmp.Or(in.Length, defaultReadBytes), maxReadBytes)
	wanted := in.Length
	if in.StartLine > 1 {
		if wanted = -1; in.Offset > 0 {
			return fileContent{}, errors.New("give offset or start_line, not both")
		}
	}
	part, size, err := c.files(in.onFile).OpenPart(ctx, in.Path, in.Offset, wanted)
	if err != nil {
		return fileContent{}, err
	}
	defer part.Close()
	return in.read(part, size)
}

// read takes what is asked for from a file of that size, which r has from in.Offset on.
func (in readArguments) read(r io.Reader, size int64) (fileContent, error) {
	if in.Offset > size {
		return fileContent{}, fmt.Errorf("offset %d is past the end of the file, which has %d bytes", in.Offset, size)
	}
	f, buffered := fileContent{Offset: in.Offset, Size: size, Encoding: in.Encoding}, bufio.NewReaderSize(r, 64<<10)
	for line := int64(1); line < in.StartLine; {
		text, err := buffered.ReadSlice('\n')
		f.Offset += int64(len(text))
		switch {
		case err == nil:
			line++
		case errors.Is(err, io.EOF):
			return fileContent{}, fmt.Errorf("start_line %d is past the end of the file, which ends in line %d", in.StartLine, line)
		case !errors.Is(err, bufio.ErrBufferFull):
			return fileContent{}, err
		}
	}
	data, err := io.ReadAll(io.LimitReader(buffered, in.Length))
	if err != nil {
		return fileContent{}, err
	}
	if in.Lines > 0 {
		data = firstLines(data, in.Lines)
	}

	text := data
	if n := unfinished(data); f.Offset+int64(len(data)) < size && n < len(data) {
		text = data[:len(data)-n]
	}
	if f.Encoding == asBase64 || f.Encoding == "" && (!utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0) {
		f.Content, f.Encoding = base64.StdEncoding.EncodeToString(data), asBase64
	} else {
		f.Content, f.Encoding, data = valid(text), asText, text
	}
	if end := f.Offset + int64(len(data)); end < size {
		f.NextOffset = end
	}
	return f, nil
}

func firstLines(data []byte, n int64) []byte {
	end := 0
	for line := range bytes.Lines(data) {
		if n--; n < 0 {
			break
		}
		end += len(line)
	}
	return data[:end]
}
