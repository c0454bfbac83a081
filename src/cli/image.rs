//! `tapegrad image`: writes the files that a host computer loads into a real chip for one run.

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    console::{note, say},
    flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag, OutFlag},
    progress::shown,
};
use crate::{
    api::Chip,
    isa::Link,
    text::{counted, shell_word},
};

/// Write all that a host loads into a real chip, with the checksums to expect and a driver
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    from: FromFlags,
    #[command(flatten)]
    chip: ChipFlag,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { config, from, chip, out, json } = arguments;
    let folder = out.path(config.name().join("image"));
    let image = Chip::of(config.inputs_with(&from, &chip)?).image(&folder, shown())?;
    let folder = folder.display();
    image.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    if image.verdict.is_failure() {
        json.print(&image, || {})?;
        return image.check();
    }
    json.print(&image, || {
        say!(
            "Image    {folder}: {} bytes for the chip {:#06x}",
            HumanCount(image.bytes as u64),
            image.chip_id
        );
        say!(
            "Steps    {} to {}, in {} of the queue",
            image.first_step,
            image.last_step,
            counted(image.refills, "refill")
        );
        say!("Weights  will end with the hash {}", image.weights_sha256);
        say!("Loss     will be {:.4} on the held-out data", image.heldout_loss);
        say!("Verdict  {}", image.verdict);
        let folder = shell_word(&folder.to_string());
        match image.link {
            Link::Spi => {
                say!("Run it   mpremote mount {folder} exec \"import demo_board; demo_board.run()\"")
            }
            Link::Wishbone if image.is_on_axi => {
                say!("Run it   with `tapegrad board load`, or with the C driver from `tapegrad generate`")
            }
            Link::Wishbone => say!("Run it   python3 {folder}/serial_port.py /dev/ttyUSB0"),
        }
    })
}
