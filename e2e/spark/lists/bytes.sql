FROM VALUES (X'FF41'), (X'C3'), (X'E28241F09F'), (X'C3A9'), (X'F48FBFBF'), (X'F48FBE80'), (X'EDA080'), (X''), (NULL) AS t(b)
hex(CAST(CAST(b AS STRING) AS BINARY))
struct(hex(string(b)), md5(string(b)), sha2(string(b), 224), crc32(string(b)), hash(string(b)), xxhash64(string(b)), base64(string(b)))
struct(is_valid_utf8(string(b)), hex(make_valid_utf8(b)), hex(try_validate_utf8(string(b))), hex(to_binary(string(b), 'utf-8')), hex(encode(string(b), 'utf-8')))
hex(concat(string(b), 'é'))
struct(octet_length(string(b)), hex(elt(1, b, b)), hex(reverse(b)))
validate_utf8(b)
hex(listagg(b))
hex(listagg(b, X'00') WITHIN GROUP (ORDER BY b DESC))
FROM
SELECT validate_utf8('é') a, validate_utf8(NULL) b, hex(url_encode(string(X'FF'))) c
SELECT hex(CAST(1Y AS BINARY)) a, hex(CAST(-2S AS BINARY)) b, hex(CAST(258 AS BINARY)) c, hex(binary(258L)) d, CAST(CAST(NULL AS INT) AS BINARY) e
CAST(1.5 AS BINARY)
try_cast(1 AS BINARY)
CAST(X'01' AS INT)
FROM VALUES ('QQ=='), ('QQ'), ('QQ='), ('Q'), ('QQ= ='), ('QQ== '), (' Q Q\n=='), ('QUI=QUI='), ('QUJD='), ('QUJD===='), ('QU*I'), ('='), ('QUI=='), ('QR=='), (''), (NULL) AS t(s)
hex(try_to_binary(s, 'base64'))
FROM
SELECT hex(unbase64('QU*I')) a, hex(unbase64('QQ==*')) b, hex(unbase64('QUI')) c
unbase64('QQ=')
unbase64('QUI=QUI=')
hex(unbase64('QUJD='))
hex(unbase64('QQ= ='))
hex(unbase64('QUI=='))
SELECT to_binary('41', NULL) a, try_to_binary('41', NULL) b, hex(encode('é😀', 'utf-32')) c, decode(X'000000E9', 'UTF-32') d, encode('a', NULL) e
try_to_binary('41', 'octal')
SELECT to_base32(s) a, hex(from_base32(to_base32(s))) b FROM VALUES ('a'), ('abcde'), ('héllo!'), (''), (NULL) AS t(s)
hex(from_base32('me======'))
hex(from_base32('MFRA'))
hex(from_base32('MF RA\n===='))
hex(from_base32('M1*E'))
hex(from_base32('MF'))
hex(from_base32('MFR'))
hex(from_base32('ME======ME======'))
FROM VALUES ('SHA-224'), ('sha-256'), ('SHA384'), ('SHA-512'), (NULL) AS t(a)
struct(hex(hmac('k', 'text', a)), hex(hmac(repeat('k', 200), X'FF', a)))
FROM
SELECT hex(hmac('k', '')) a, hmac(NULL, 'x') b
hex(hmac('', 'x'))
hmac('k', 'x', 'CRC')
hmac('k', 'x', 'SHA-1')
SELECT hex(false) a, hex(DATE'2024-01-01') b, url_decode('a+%C3%a9%FE') c, try_url_decode('5%') d, try_url_decode('%é') e, hash(INTERVAL 3 MONTHS) f
to_char(X'FE', 'utf-8')
SELECT aes_encrypt('a', '0123456789abcdef', NULL) a, aes_decrypt(X'00', '0123456789abcdef', 'ECB', NULL) b, sha2('a', NULL) c
SELECT hex(aes_encrypt('a', '0123456789abcdef', m, 'PKCS')) a FROM VALUES ('ECB'), ('ecb') AS t(m)
SET spark.sql.ansi.enabled = true
CAST(1 AS BINARY)
FROM
hex(hmac('k', 'x', 'MD5'))
CAST('١٢٣.٥' AS DECIMAL(6, 2))
CAST('１9e２' AS DECIMAL(6, 2))
CAST('𝟏' AS DECIMAL(6, 2))
length(CAST(X'E28241' AS STRING))
length(CAST(X'41F0' AS STRING))
length(CAST(X'80C1FF41C341' AS STRING))
