package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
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
	input, decoder := bufio.NewReaderSize(limited, 1<<16), unicode.BOMOverride(transform.Nop)
	head, _ := input.Peek(4)
	mark := string(head)
	switch {
	case mark == "\xff\xfe\x00\x00", mark == "\x00\x00\xfe\xff": // BOMOverride knows the marks of UTF-8 and UTF-16 only.
		decoder = utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM).NewDecoder()
	case strings.HasPrefix(mark, "\x1f\x8b"), mark == "PK\x03\x04":
		return nil, errors.New("not a text file but an archive; unpack it first")
	}
	text, err := readLines(bufio.NewReader(transform.NewReader(input, decoder)))
	switch {
	case limited.N == 0:
		return nil, tooLarge
	case err != nil:
		return nil, err
	}
	// A log may hold any bytes, so the text is checked only once the logs are out.
	if text, err = cutLogs(text); err != nil {
		return nil, err
	}
	if strings.HasPrefix(mark, "\ufeff") && !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\ufffd"))
	}
	if err := checkText(text); err != nil {
		return nil, err
	}
	// Files joined with cat have a byte-order mark in the middle, and DOS ends a file with Ctrl-Z.
	for _, swap := range [][2]string{{"\ufeff", ""}, {"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}} {
		if old := []byte(swap[0]); bytes.Contains(text, old) {
			text = bytes.ReplaceAll(text, old, []byte(swap[1]))
		}
	}
	return bytes.TrimSuffix(text, []byte("\x1a")), nil
}

// checkText refuses another encoding than UTF-8, and the zero bytes of a binary file or of UTF-16 without a mark.
func checkText(text []byte) error {
	before, _, hasZero := bytes.Cut(text, []byte{0})
	if !hasZero && utf8.Valid(text) {
		return nil
	}
	_, valid, _ := transform.Bytes(encoding.UTF8Validator, before)
	return fmt.Errorf("not a text file in UTF-8 (see line %d), and no byte-order mark names another encoding", bytes.Count(text[:valid], newline)+1)
}

// readLines shortens the indentation of JSON to one space, because that is two thirds of what kubectl writes.
// It stops after a zero byte that cannot be in a log, since the rest of a binary file is of no use.
func readLines(r *bufio.Reader) (_ []byte, err error) {
	var text bytes.Buffer
	for inJSON, hasLogs := false, false; err == nil || errors.Is(err, bufio.ErrBufferFull); {
		var line []byte
		startsLine := err == nil
		switch line, err = r.ReadSlice('\n'); {
		case !startsLine || len(line) == 0:
		case line[0] != ' ':
			inJSON = string(bytes.TrimSpace(line)) == "{"
		case inJSON:
			line = line[len(line)-len(bytes.TrimLeft(line, " "))-1:]
		}
		text.Write(line)
		if !hasLogs && bytes.IndexByte(line, 0) >= 0 {
			if hasLogs = indexOfLog(text.Bytes()) >= 0; !hasLogs {
				return text.Bytes(), nil
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return text.Bytes(), err
}
