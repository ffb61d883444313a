//! The table reader, on files as people really save them.

mod common;

use common::Random;
use common::files::{Folder, gzip, npy};
use gradgram::Labels;
use gradgram::formats::{Column, Header, Table, TableOptions};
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
    assert_refused("1,x\n3,4\n5,6\n", "--header");
    assert_refused("0,1\n0.5,0.25\n1.5,2.5\n", "--header");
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
        read_with(text, &TableOptions { header: None, inputs: columns(inputs), ignore: columns(ignore) })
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
        |contents: &[u8]| Labels::read(&folder.write("labels", contents), 3).map_err(|error| error.to_string());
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
