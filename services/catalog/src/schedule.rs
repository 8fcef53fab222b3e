//! Cron schedules. The time of the last turn is stored, so one that passes while no catalog is up is taken when one is back.

use alluvium_api::v1;
use alluvium_core::Result;

use crate::Catalog;
use crate::database::Field;
use crate::history::{Event, Level};
use crate::timetable::Timetable;

impl Catalog {
    pub(crate) async fn schedule(self, request: v1::SetScheduleRequest) -> Result<v1::SetScheduleResponse> {
        self.deployed(&request.pipeline).await?;
        let timetable = request.schedule.map(|schedule| Timetable { schedule, since: self.now() });
        let next_run = timetable.as_ref().map(Timetable::next_run).transpose()?.unwrap_or_default();
        self.database.set(&request.pipeline, Field::Schedule, timetable.as_ref()).await?;
        Ok(v1::SetScheduleResponse { next_run })
    }

    pub(crate) async fn keep_schedules(&self) -> Result<()> {
        let keep = async |catalog: Self| {
            for record in catalog.database.scheduled().await? {
                let (name, now) = (record.name, catalog.now());
                let is_due = |timetable: &Timetable| timetable.next().is_ok_and(|next| next.timestamp_millis() <= now);
                let Some(timetable) = record.schedule.filter(is_due) else { continue };
                let request = v1::StartUpdateRequest { pipeline: name.clone(), ..Default::default() };
                if catalog.running_update(&name).is_some() {
                    let message = "a scheduled update was skipped, because an update is running".to_owned();
                    catalog.history.event(Event::new(Level::Warn, "update_skipped", &name, message));
                } else if catalog.deployed(&name).await.is_ok_and(|deployed| deployed.definition.program.is_some()) {
                    catalog.start_afresh_later(request);
                } else {
                    catalog.start_unasked(request).await?;
                }
                catalog.database.set(&name, Field::Schedule, Some(&Timetable { since: now, ..timetable })).await?;
            }
            Ok(())
        };
        self.step(keep).await
    }
}
