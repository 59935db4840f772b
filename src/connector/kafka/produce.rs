//! Records as Kafka messages. They are delivered at least once: all are acknowledged before a checkpoint is.

use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::{Complaints, Publication};
use crate::error::Result;
use crate::value::text::write_record;
use crate::value::{Rows, Type, words, write_json};

const PATIENCE: Duration = Duration::from_millis(5);

impl ProducerContext for Complaints {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = outcome {
            self.undelivered.lock().expect("not poisoned").get_or_insert(error.clone());
        }
    }
}

pub struct Producer {
    publication: Publication,
    producer: BaseProducer<Complaints>,
    /// The offset and type of the record, and of its key.
    parts: Vec<(usize, Type)>,
}

impl Producer {
    pub fn open(publication: &Publication, input: &Type, carry_on: &dyn Fn() -> Result<()>) -> Result<Producer> {
        let (topic, timeout) = (&publication.topic, publication.topic.timeout.as_millis().to_string());
        // Keys go to the partitions that Java's client would choose.
        let usual =
            [("enable.idempotence", "true"), ("message.timeout.ms", &timeout), ("partitioner", "murmur2_random")];
        let producer: BaseProducer<Complaints> = topic.client(&usual, &[])?;
        topic.first_partitions(producer.client(), &|| {
            producer.poll(PATIENCE);
            carry_on()
        })?;
        let parts = match input.offsets().nth(1).filter(|_| publication.is_keyed) {
            Some((at, keys)) => vec![(0, input.parts()[0].clone()), (at, keys.parts()[0].clone())],
            None => vec![(0, input.clone())],
        };
        Ok(Producer { publication: publication.clone(), producer, parts })
    }

    /// Null is a message, or a key, that is not there.
    fn encode<'a>(&self, part: usize, row: &[u64], text: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let (at, ty) = self.parts.get(part)?;
        let kind = match words::member(ty, &row[*at..]) {
            (Type::Any, value) => words::read(&Type::Any, value).kind(),
            (member, _) => member.kind(),
        };
        text.clear();
        match self.publication.is_json.filter(|_| part == 0).unwrap_or(["row", "map"].contains(&kind)) {
            _ if kind == "null" => return None,
            true => write_json(ty, &row[*at..], text),
            false => write_record(ty, &row[*at..], text),
        }
        Some(text)
    }

    pub fn send(&mut self, rows: Rows, carry_on: &dyn Fn() -> Result<()>) -> Result<()> {
        let (mut value, mut key) = (Vec::new(), Vec::new());
        for row in rows.iter() {
            let (payload, key) = (self.encode(0, row, &mut value), self.encode(1, row, &mut key));
            while let Err((error, _)) =
                self.producer.send(BaseRecord { payload, key, ..BaseRecord::to(&self.publication.topic.name) })
            {
                match error {
                    KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) => {
                        self.attend(PATIENCE).and_then(|()| carry_on())?
                    }
                    other => return Err(self.publication.topic.failed("write to", other)),
                }
            }
        }
        self.attend(Duration::ZERO)
    }

    /// Takes the brokers' answers, and fails if one is a refusal.
    fn attend(&self, patience: Duration) -> Result<()> {
        // One call takes one batch's answer.
        let mut waiting = i32::MAX;
        while std::mem::replace(&mut waiting, self.producer.in_flight_count()) > waiting {
            self.producer.poll(patience);
        }
        match self.producer.context().undelivered.lock().expect("not poisoned").take() {
            Some(KafkaError::MessageProduction(RDKafkaErrorCode::MessageTimedOut)) => {
                Err(self.publication.topic.unreachable(self.producer.client()))
            }
            Some(error) => Err(self.publication.topic.failed("write to", error)),
            None => Ok(()),
        }
    }

    /// Returns whether all that was sent has been acknowledged.
    pub fn is_settled(&self) -> Result<bool> {
        self.attend(Duration::ZERO).map(|()| self.producer.in_flight_count() == 0)
    }

    pub fn flush(&self, carry_on: &dyn Fn() -> Result<()>) -> Result<()> {
        while !self.is_settled()? {
            self.producer.poll(PATIENCE);
            carry_on()?;
        }
        Ok(())
    }
}
