package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// ReadText returns a small file's content as UTF-8 with Unix line ends.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, FileError(path, err)
	}
	defer func() { _ = file.Close() }() // It was only read.
	text, err := readText(file, maxWholeSize)
	if err != nil {
		return nil, FileError(path, err)
	}
	return text, nil
}

var errNotText = errors.New("not a text file: expected YAML or JSON")

// readAll takes no more memory than a file's size.
func readAll(r io.Reader, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("larger than the limit of %d MiB", limit>>20)
	var size int64
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
	}
	if size > limit {
		return nil, tooLarge
	}
	limited := &io.LimitedReader{R: r, N: limit + 1}
	buffered := bufio.NewReaderSize(limited, 1<<16)
	// No encoding has a whole character of zeros. An error comes again with the next read.
	start, _ := buffered.Peek(buffered.Size())
	if bytes.Contains(start, make([]byte, 8)) {
		return nil, errNotText
	}
	var data []byte
	var err error
	switch {
	case bytes.HasPrefix(start, []byte("{\n")), bytes.HasPrefix(start, []byte("{\r\n")):
		data, err = io.ReadAll(&unindenter{lines: buffered, atLineStart: true})
	case size > 0:
		buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = buffer.ReadFrom(buffered)
		data = buffer.Bytes()
	default:
		data, err = io.ReadAll(buffered)
	}
	if limited.N == 0 {
		return nil, tooLarge
	}
	return data, err
}

// unindenter shortens JSON's indentation, which is two thirds of what kubectl writes, to one space.
type unindenter struct {
	lines               *bufio.Reader
	pending             []byte
	err                 error
	atLineStart, inJSON bool
}

func (u *unindenter) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if len(u.pending) == 0 {
			if u.err != nil {
				return n, u.err
			}
			u.next()
		}
		copied := copy(p[n:], u.pending)
		n, u.pending = n+copied, u.pending[copied:]
	}
	return n, nil
}

func (u *unindenter) next() {
	line, err := u.lines.ReadSlice('\n')
	switch {
	case !u.atLineStart || len(line) == 0:
	case line[0] != ' ':
		u.inJSON = string(bytes.TrimSpace(line)) == "{"
	case u.inJSON:
		line = line[len(line)-len(bytes.TrimLeft(line, " "))-1:]
	}
	u.pending, u.atLineStart = line, err == nil
	if !errors.Is(err, bufio.ErrBufferFull) {
		u.err = err
	}
}

// readText returns r's content as UTF-8 with Unix line ends.
func readText(r io.Reader, limit int64) ([]byte, error) {
	data, err := readAll(r, limit)
	if err != nil {
		return nil, err
	}
	if found := detectEncoding(data); found != encoding.Nop {
		if data, err = found.NewDecoder().Bytes(data); err != nil {
			return nil, err
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errNotText
	}
	// Files joined with cat have a byte-order mark in the middle, and DOS ends a file with Ctrl-Z.
	for _, swap := range [][2]string{{"\ufeff", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}} {
		if old := []byte(swap[0]); bytes.Contains(data, old) {
			data = bytes.ReplaceAll(data, old, []byte(swap[1]))
		}
	}
	return bytes.TrimSuffix(data, []byte("\x1a")), nil
}

// detectEncoding follows the YAML specification: a stream starts with a byte-order mark or with an
// ASCII character, so its zero bytes give the encoding away.
func detectEncoding(data []byte) encoding.Encoding {
	has := func(offset int, prefix string) bool {
		return len(data) >= offset && bytes.HasPrefix(data[offset:], []byte(prefix))
	}
	switch {
	case has(0, "\x00\x00"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case has(0, "\xff\xfe\x00\x00"), has(1, "\x00\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case has(0, "\xfe\xff"), has(0, "\x00"):
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case has(0, "\xff\xfe"), has(1, "\x00"):
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case utf8.Valid(data):
		return encoding.Nop
	case has(0, "\ufeff"):
		return unicode.UTF8
	}
	// Which code page it is does not matter: all that bears on scheduling is ASCII.
	return charmap.Windows1252
}
