//! The table reader, on files as people really save them.

mod common;

use common::Random;
use common::files::{Folder, gzip, npy};
use gradgram::Labels;
use gradgram::formats::{Column, Examples, Header, Table, TableOptions};
use gradgram::ndarray::{Array2, array};

fn read_with(contents: impl AsRef<[u8]>, options: &TableOptions) -> Result<Array2<f64>, String> {
    let folder = Folder::new();
    Table::read(&folder.write("points", contents), options)
        .map(|numbers| numbers.values)
        .map_err(|error| error.to_string())
}

fn read(contents: impl AsRef<[u8]>) -> Result<Array2<f64>, String> {
    read_with(contents, &TableOptions::default())
}

#[track_caller]
fn assert_refused(contents: impl AsRef<[u8]>, cause: &str) {
    let message = read(contents).unwrap_err();
    assert!(message.contains("points: ") && message.contains(cause), "{message}");
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_numbers() {
    let utf16: Vec<_> =
        "\u{feff}x\ty\r\n1.5\t-2\r\n1250\t0.25\r\n3\t4\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        "1.5,-2\n1250,0.25\n3,4",
        "x,y\n1.5,-2\n1250,0.25\n3,4\n",
        "\u{feff}\"x\",\"y\"\r\n\"1.5\",\"-2\"\r\n1250,.25\r\n+3,4.\r\n",
        "x,y\r1.5,-2\r1.25E3,0.25\r3,4\r",
        "x;y\n1,5;-2\n1250;0,25\n3;4\n",
        "sep=;\nx;y\n1,5;−2\n1.250,0;0,25\n3;4\n",
        "x,y\n1.5,-2\n\"1,250\",0.25\n3,4\n",
        "x|y\n1.5|-2\n1 250|0.25\n3|4\n",
        "   x      y\n 1.5 \t  -2\n1250   0.25\n   3      4  \n",
        "1,5 -2\n1250 0,25\n3 4\n",
        "x, y,\n1.5, -2,\n1250,\t0.25,\n3, 4,\n",
        "\n\nx,y\n\n1.5,-2\n,\n1250,0.25\n  \n3,4\n\n\n",
        "States of run 7\nexported today\n\nx,y\n1.5,-2\n1250,0.25\n3,4\n",
        "States of run 7,\n,\nx,y\n1.5,-2\n1250,0.25\n3,4\n",
        "States of run 7\n1.5 -2\n1250 0.25\n3 4\n",
        "# x y\n1.5 -2\n# a remark, with a comma\n1250 0.25\n3 4\n",
        ",x,y\n0,1.5,-2\n1,1250,0.25\n2,3,4\n",
        ",0,1\n0,1.5,-2\n1,1250,0.25\n2,3,4\n",
        "x,,y\n1.5,,-2\n1250,,0.25\n3,,4\n",
        ",1.5,-2\n,1250,0.25\n,3,4\n",
        "Unnamed: 0,x,y\n0,1.5,-2\n1,1250,0.25\n2,3,4\n",
    ];
    let others = [utf16, b"x \xb0C,y\n1.5,-2\n1250,0.25\n3,4\n".to_vec(), gzip(texts[1].as_bytes())];
    for contents in texts.map(|text| text.as_bytes().to_vec()).into_iter().chain(others) {
        assert_eq!(
            read(&contents),
            Ok(array![[1.5, -2.0], [1250.0, 0.25], [3.0, 4.0]]),
            "{}",
            String::from_utf8_lossy(&contents)
        );
    }
}

#[test]
fn one_column_and_one_row() {
    for text in ["0.5\n2\n", "x\n0.5\n2\n", "The inputs\nx\n0.5\n2\n", "x\n0,5\n2\n", "x;\n0,5;\n2;\n"] {
        assert_eq!(read(text), Ok(array![[0.5], [2.0]]), "{text}");
    }
    assert_eq!(read("x\n0,5\n2,5\n"), Ok(array![[0.5], [2.5]]));
    assert_eq!(read("a,b\n1,2"), Ok(array![[1.0, 2.0]]));
}

#[test]
fn what_is_wrong_or_ambiguous_is_named() {
    assert_refused("", "no rows");
    assert_refused("x,y\n1,2\n\n3,oops\n5,6\n7,8\n", "line 4, column y is 'oops'");
    assert_refused("x,y\r\n1,2\r\n3,4\r\n5,NaN\r\n", "line 4, column y is NaN");
    assert_refused("x,y\nNA,NA\n3,4\n5,6\n", "line 2, column x is 'NA'");
    assert_refused("x,y\nm,s\n3,4\n5,6\n", "line 2, column x is 'm'");
    assert_refused("x,y\n1,2\n#DIV/0!,4\n5,6\n7,8\n", "line 3, column x is '#DIV/0!'");
    assert_refused("1,2\n3\n5,6\n7,8\n", "line 2, column 1 is empty");
    assert_refused("1\n3,4\n5,6\n7,8\n", "line 1, column 1 is empty");
    assert_refused("1,2\n3,4,5\n5,6\n7,8\n", "line 2 has 3 cells");
    assert_refused("1,x\n3,4\n5,6\n", "`TableOptions::header`");
    assert_refused("0,1\n0.5,0.25\n1.5,2.5\n", "`TableOptions::header`");
    assert_refused("x\ty\n1,234\t2\n5,678\t3\n", "could mean 1234 or 1.234");
    assert_refused("x;y\n1.5;2\n2,5;3\n", "line 3, column x is '2,5', but the rows above have decimal points");
    assert_refused(b"PK\x03\x04", "workbook");
    assert_refused([1, 0, 2, 0, 3], "not a .npy file");
}

#[test]
fn headers_and_columns_can_be_chosen() {
    let columns = |names: &[&str]| names.iter().map(|name| Column(name.to_string())).collect();
    let with = |header| TableOptions { header: Some(header), ..TableOptions::default() };
    assert_eq!(read_with("0,1\n0.5,2.5\n", &with(Header::Yes)), Ok(array![[0.5, 2.5]]));
    assert_eq!(read_with("0,1\n0.5,2.5\n", &with(Header::No)), Ok(array![[0.0, 1.0], [0.5, 2.5]]));

    let text = "name,Speed,angle,cost\nred car,1,2,3\nvan,4,5,6\n";
    let picked = |inputs, ignore| {
        read_with(text, &TableOptions { inputs: columns(inputs), ignore: columns(ignore), ..TableOptions::default() })
    };
    assert_eq!(picked(&["last", "speed", "2"], &[]), Ok(array![[3.0, 1.0, 2.0], [6.0, 4.0, 5.0]]));
    assert_eq!(picked(&[], &["name", "last"]), Ok(array![[1.0, 2.0], [4.0, 5.0]]));
    assert!(picked(&["mass"], &[]).unwrap_err().contains("no column 'mass'; the columns are name, Speed, angle, cost"));
}

fn binary_files() -> Vec<Vec<u8>> {
    let values = [1_u8, 2, 3, 4, 5, 6, 7, 8];
    vec![
        npy("|u1", false, "(2, 4)", &values),
        npy("|u1", false, "(2L, 4L)", &values),
        npy("<f4", false, "(2, 2, 2)", values.map(|x| f32::from(x).to_le_bytes()).as_flattened()),
        npy(">i8", false, "(2, 4)", values.map(|x| i64::from(x).to_be_bytes()).as_flattened()),
        npy("<f2", false, "(2, 4)", values.map(|x| half::f16::from(x).to_le_bytes()).as_flattened()),
        npy("|i1", true, "(2, 2, 2)", &[1, 5, 3, 7, 2, 6, 4, 8]),
        [&[0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 2], &values[..]].concat(),
        [&[0, 0, 0x0E, 2, 0, 0, 0, 2, 0, 0, 0, 4], values.map(|x| f64::from(x).to_be_bytes()).as_flattened()].concat(),
    ]
}

#[test]
fn binary_arrays_of_every_kind() {
    for file in binary_files().into_iter().flat_map(|file| [gzip(&file), file]) {
        assert_eq!(read(&file), Ok(array![[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]));
        assert_refused(&file[..file.len() - 1], "cut short");
    }
    assert_eq!(read(npy("|u1", false, "(2,)", &[3, 4])), Ok(array![[3.0], [4.0]]));
    assert_refused(npy("<f4", false, "(0, 3)", &[]), "no rows");
    assert_refused(npy("<c8", false, "(1, 1)", &[0; 8]), "'<c8'");
    assert_refused(npy("|O", false, "(1, 1)", &[0; 8]), "save real numbers");
    assert_refused(
        npy("<f4", false, "(2, 1)", [1.0, f32::NAN].map(f32::to_le_bytes).as_flattened()),
        "row 1 (counted from 0), column 0 is NaN",
    );
    assert_refused(npy("<f8", true, "(4000000000, 100000)", &[0; 8]), "cut short");
    assert_refused(npy("<f8", false, "(9999999999999, 9999999999999, 9999999999999)", &[0; 8]), "");
}

/// Nothing is asserted of the result but that there is one: the reader must not panic.
#[test]
fn damaged_files_are_read_or_refused() {
    let mut random = Random::new(0);
    let texts = ["A title\n\"x\";y\n1,5;2\n3;4\n", "# a b\n1 2\n3 4\n"].map(|text| text.as_bytes().to_vec());
    let files: Vec<_> = binary_files().into_iter().chain(texts).collect();
    let refused = (0..3000).filter(|round| {
        let mut file = files[round % files.len()].clone();
        for _ in 0..random.count(3) {
            let (index, any) = (random.count(file.len()) - 1, random.count(256) - 1);
            file[index] = random.pick(&[any as u8, b',', b'\n', b'"', b'9']);
        }
        read(file).is_err()
    });
    assert!((1000..3000).contains(&refused.count()));
}

#[test]
fn labels_stay_text_and_the_count_settles_the_header() {
    let folder = Folder::new();
    let labels =
        |contents: &[u8]| Labels::read(&folder.write("labels", contents), 3, None).map_err(|error| error.to_string());
    let expect =
        |classes: [&str; 2]| Ok(Labels { classes: classes.map(String::from).into(), of_points: vec![1, 0, 1] });
    assert_eq!(labels(b"class 2\nAnkle boot\nclass 2\n"), expect(["Ankle boot", "class 2"]));
    assert_eq!(labels(b"label\ndog\ncat\ndog\n"), expect(["cat", "dog"]));
    assert_eq!(labels(b"digit\n10\n09\n10\n"), expect(["09", "10"]));
    assert_eq!(labels(b",kind\n0,dog\n1,cat\n2,dog\n"), expect(["cat", "dog"]));
    assert_eq!(labels(&npy("|u1", false, "(3,)", &[10, 9, 10])), expect(["9", "10"]));
    assert!(labels(b"a\nb\na\nb\n").unwrap_err().contains("4 labels for 3 points"));
    assert!(labels(b"1\n2\n3\n4\n").unwrap_err().contains("4 labels for 3 points"));
}

/// A table as a classifier reads it, with its labels in the last column.
fn examples(contents: impl AsRef<[u8]>, ignore: &[&str], encoding: Option<&str>) -> Result<Examples, String> {
    let (folder, encoding) = (Folder::new(), encoding.map(|label| label.parse().unwrap()));
    let read = || {
        let table =
            Table::open(&folder.write("rows", contents), &TableOptions { encoding, ..TableOptions::default() })?;
        let left_out: Vec<_> = ignore.iter().chain(&["last"]).map(|name| Column(name.to_string())).collect();
        let (columns, label) = (table.choose(&[], &left_out)?, table.width() - 1);
        table.examples(&columns, Some(label), None)
    };
    read().map_err(|error| error.to_string())
}

#[test]
fn words_that_were_not_decoded_are_never_merged() {
    let (labels, words) = (b"x \xb0C,who\n1,M\xfcller\n2,M\xf6ller\n", b"who,x,y\nM\xfcller,1,a\nM\xf6ller,2,b\n");
    assert!(examples(labels, &[], None).unwrap_err().contains("line 2, column who"));
    assert!(examples(words, &[], None).unwrap_err().contains("`TableOptions::encoding`"));
    assert_eq!(examples(labels, &[], Some("windows-1252")).unwrap().labels, ["Müller", "Möller"]);
    assert_eq!(examples(words, &[], Some("latin1")).unwrap().schema.words[0], ["müller", "möller"]);
    assert_eq!(examples(words, &["who"], None).unwrap().inputs, array![[1.0], [2.0]]);
    // A byte order mark says more than the option does.
    assert_eq!(examples("\u{feff}x,y\n1,é\n", &[], Some("windows-1252")).unwrap().labels, ["é"]);

    let folder = Folder::new();
    let read = |encoding| Labels::read(&folder.write("labels", b"M\xfcller\nM\xf6ller\n"), 2, encoding);
    assert!(read(None).unwrap_err().to_string().contains("`TableOptions::encoding`"));
    assert_eq!(read("windows-1252".parse().ok()).unwrap().classes.len(), 2);
}

#[test]
fn a_row_that_starts_like_a_comment_is_a_row() {
    let rows = |ids: [&str; 4]| ids.iter().zip(1..).map(|(id, x)| format!("{id},{x},c{x}\n")).collect::<String>();
    for ids in [["# 1", "# 2", "# 3", "# 4"], ["# a", "b", "# c", "d"], ["# 1", "2", "3", "4"], ["1", "2", "# 3", "4"]]
    {
        for top in ["id,x,y\n", "# a remark, with two, commas\nid,x,y\n", "# id,x,y\n", ""] {
            let found = examples(format!("{top}{}", rows(ids)), &["0"], None).unwrap();
            assert_eq!(found.inputs, array![[1.0], [2.0], [3.0], [4.0]], "{top}{ids:?}");
        }
    }
    // Where the first column is read as numbers, such a row was commented out.
    assert_eq!(read("x,y\n# 9,9\n1,2\n# 9,9\n3,4\n5,6\n"), Ok(array![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]));

    let folder = Folder::new();
    let classes = |text: &str| Labels::read(&folder.write("labels", text), 3, None).map(|labels| labels.classes);
    assert_eq!(classes("# 1\n# 2\n# 1\n").unwrap(), ["# 1", "# 2"]);
    assert_eq!(classes("# of run 7\nkind\na\nb\na\n").unwrap(), ["a", "b"]);
    assert!(classes("c\na\n# b\na\n").unwrap_err().to_string().contains("header"));
}

#[test]
fn percentages_and_prices_are_numbers() {
    assert_eq!(read("share,cost\n37%,$1.50\n-2.5 %,\"-$1,200.00\"\n"), Ok(array![[0.37, 1.5], [-0.025, -1200.0]]));
    assert_eq!(read("12,5%;3 €\n50%;4,5 €\n"), Ok(array![[0.125, 3.0], [0.5, 4.5]]));
    assert_eq!(read("25%,75%\n1.5,2\n3,4\n"), Ok(array![[1.5, 2.0], [3.0, 4.0]]));
    assert_eq!(examples("x,y\n37%,a\n40%,b\n", &[], None).unwrap().inputs, array![[0.37], [0.4]]);
}

#[test]
fn dates_and_names_are_not_words() {
    let with = |cells: &[&str]| {
        let rows = (0..12).map(|row| format!("\"{}\",{row},a\n", cells[row % cells.len()]));
        examples("when,x,y\n".to_owned() + &rows.collect::<String>(), &[], None)
    };
    for date in [
        "2024-03-01",
        "1/3/24",
        "01.03.2024",
        "3 Mar 2024",
        "March 3, 2024",
        "2024-03",
        "09:30",
        "2024-03-01T09:30:00Z",
    ] {
        assert!(
            with(&[date]).unwrap_err().contains("a date or a time; leave it out with `TableOptions::ignore`"),
            "{date}"
        );
    }
    let names = ["Al", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo", "Kit", "Lu"];
    assert!(with(&names).unwrap_err().contains("column when has another word in nearly every row"));
    for words in [&names[..4], &["10-19", "20-29"], &["may", "jun"], &["v1.2.3", "A-1"]] {
        assert_eq!(with(words).unwrap().schema.words[0].len(), words.len());
    }
}
