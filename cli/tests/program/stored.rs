//! The database that `tests/fixtures/format-2.sql` made.

use super::*;

#[test]
fn format_2_opens_whole_and_takes_more_rows() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("db")).unwrap();
    for file in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-2")).unwrap() {
        let file = file.unwrap();
        std::fs::copy(file.path(), folder.path("db").join(file.file_name())).unwrap();
    }
    folder.succeed(&["check", "db"]);
    assert_eq!(
        folder.rows("SELECT meter, sum(taken) FROM hourly GROUP BY 1 ORDER BY 1"),
        [["m1", "599"], ["m2", "1198"]]
    );
    // The minutes add up to 179,700, at a quarter each.
    let costs = [["z1", "2024-05-06", "44925.0000", "m1"], ["z2", "2024-05-06", "89850.0000", "m2"]];
    assert_eq!(folder.rows("SELECT zone, day, cost, top FROM costs ORDER BY 1"), costs);
    assert_eq!(folder.rows("SELECT labels->'tags'->>1 FROM latest WHERE meter = 'm2'"), [["599"]]);
    assert_eq!(folder.rows("SELECT count(DISTINCT id) FROM meters WHERE labels->>'zone' = 'z2'"), [["600"]]);
    assert_eq!(folder.rows("SELECT id FROM sites WHERE site = 'yard'"), [["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]]);

    folder.csv("INSERT INTO meters (meter, wh) VALUES ('m1', 600); OPTIMIZE TABLE meters");
    assert_eq!(folder.rows("SELECT * FROM by_site ORDER BY 1"), [["roof", "601"], ["yard", "600"]]);
    assert_eq!(folder.rows("SELECT tariff FROM meters WHERE wh = 600 AND meter = 'm1'"), [["0.2500"]]);
    folder.succeed(&["check", "db"]);
}
