package manifest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// readText returns r's content as UTF-8 with Unix line ends.
func readText(r io.Reader) ([]byte, error) {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > MaxFileSize {
			return nil, errTooLarge
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileSize {
		return nil, errTooLarge
	}
	if data, err = detectEncoding(data).NewDecoder().Bytes(data); err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("not a text file: expected YAML or JSON")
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
