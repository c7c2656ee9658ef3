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
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

var newline = []byte("\n")

// ReadText returns a small file's content as UTF-8 with Unix line ends.
func ReadText(path string) ([]byte, error) {
	return withFile(path, func(file io.Reader) ([]byte, error) {
		text, err := readText(file, maxYAMLSize)
		if err != nil {
			return nil, FileError(path, err)
		}
		return text, nil
	})
}

// readText returns r's content as UTF-8 with Unix line ends. It refuses more than limit bytes.
func readText(r io.Reader, limit int64) ([]byte, error) {
	tooLarge := fmt.Errorf("larger than the limit of %d MiB", limit>>20)
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > limit {
			return nil, tooLarge
		}
	}
	limited := &io.LimitedReader{R: r, N: limit + 1}
	input, decoder := bufio.NewReaderSize(limited, 1<<16), unicode.BOMOverride(encoding.UTF8Validator)
	// BOMOverride knows the marks of UTF-8 and UTF-16 only.
	if mark, _ := input.Peek(4); string(mark) == "\xff\xfe\x00\x00" || string(mark) == "\x00\x00\xfe\xff" {
		decoder = utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM).NewDecoder()
	}
	text, err := readLines(bufio.NewReader(transform.NewReader(input, decoder)))
	switch {
	case limited.N == 0:
		return nil, tooLarge
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, fmt.Errorf("not a text file in UTF-8 (see line %d), and no byte-order mark names another encoding", bytes.Count(text, newline)+1)
	case !errors.Is(err, io.EOF):
		return nil, err
	case !utf8.Valid(text): // Nothing is validated after the mark of UTF-8.
		text = bytes.ToValidUTF8(text, []byte("\ufffd"))
	}
	// Files joined with cat have a byte-order mark in the middle, and DOS ends a file with Ctrl-Z.
	for _, swap := range [][2]string{{"\ufeff", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}} {
		if old := []byte(swap[0]); bytes.Contains(text, old) {
			text = bytes.ReplaceAll(text, old, []byte(swap[1]))
		}
	}
	return bytes.TrimSuffix(text, []byte("\x1a")), nil
}

// readLines reads up to the first error, which may be io.EOF. It shortens the indentation of JSON to
// one space, because that is two thirds of what kubectl writes.
func readLines(r *bufio.Reader) (_ []byte, err error) {
	var text bytes.Buffer
	for inJSON := false; err == nil || errors.Is(err, bufio.ErrBufferFull); {
		var line []byte
		startsLine := err == nil
		switch line, err = r.ReadSlice('\n'); {
		case bytes.IndexByte(line, 0) >= 0: // A binary file, or UTF-16 without a mark.
			return text.Bytes(), encoding.ErrInvalidUTF8
		case !startsLine || len(line) == 0:
		case line[0] != ' ':
			inJSON = string(bytes.TrimSpace(line)) == "{"
		case inJSON:
			line = line[len(line)-len(bytes.TrimLeft(line, " "))-1:]
		}
		text.Write(line)
	}
	return text.Bytes(), err
}
